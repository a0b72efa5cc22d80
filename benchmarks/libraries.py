"""Real libraries, fetched at run time as pinned source distributions, and ways to find code in them."""

import ast
import shutil

from tests.checkout import Checkout

from .releases import CACHE as CACHE
from .releases import unpack

PINS = {"more-itertools": "11.2.1"}


def fetch(name, folder):
    """A git checkout of the library, which tests import as if it were installed in editable mode."""
    checkout = Checkout(folder, unpack(name, PINS[name], folder / "source" / f"{name}-{PINS[name]}"))
    metadata = folder / "metadata" / f"{name.replace('-', '_')}-{PINS[name]}.dist-info"
    metadata.mkdir(parents=True)
    shutil.copy(checkout.root / "PKG-INFO", metadata / "METADATA")
    code = checkout.root / "src" if (checkout.root / "src").is_dir() else checkout.root
    checkout.env["PYTHONPATH"] = f"{code}:{metadata.parent}"
    checkout.put({".git/info/exclude": "__pycache__/\n.pytest_cache/\n"})
    checkout.save()
    return checkout


def span(node):
    return min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", []))]) - 1, node.end_lineno


def defining(text, name):
    return [node for node in ast.parse(text).body if getattr(node, "name", None) == name]
