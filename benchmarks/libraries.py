"""Real libraries, fetched at run time as pinned source distributions, and ways to find code in them."""

import ast
import shutil

from tests.checkout import Checkout

from .releases import CACHE as CACHE
from .releases import unpack

PINS = {"more-itertools": "11.2.1"}


def fetch(name, folder, version=None):
    """A git checkout of the library, which tests import as if it were installed in editable mode."""
    version = version or PINS[name]
    checkout = Checkout(folder, unpack(name, version, folder / "source" / f"{name}-{version}"))
    metadata = folder / "metadata" / f"{name.replace('-', '_')}-{version}.dist-info"
    metadata.mkdir(parents=True)
    shutil.copy(checkout.root / "PKG-INFO", metadata / "METADATA")
    code = checkout.root / "src" if (checkout.root / "src").is_dir() else checkout.root
    checkout.env["PYTHONPATH"] = f"{code}:{metadata.parent}"
    checkout.put({".git/info/exclude": "__pycache__/\n.pytest_cache/\n"})
    checkout.save()
    return checkout


def upgraded(name, old, new, folder):
    """With the old release on main, and the new one on the branch that is checked out."""
    checkout = fetch(name, folder, old)
    checkout.git("switch", "--quiet", "--create", "new")
    checkout.git("rm", "--quiet", "-r", ".")
    unpack(name, new, checkout.root)
    checkout.save()
    return checkout


def span(node):
    return min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", []))]) - 1, node.end_lineno


def defining(text, name):
    return [node for node in ast.parse(text).body if getattr(node, "name", None) == name]
