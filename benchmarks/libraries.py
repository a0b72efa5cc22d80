"""Real libraries, fetched at run time as pinned source distributions, and ways to take code out of them."""

import ast
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.checkout import Checkout

PINS = {"more-itertools": "11.2.1", "toolz": "1.2.0", "boltons": "26.2.0", "click": "8.5.1"}
CACHE = Path.home() / ".cache" / "agentloop-benchmarks"


def fetch(name, folder):
    """A git checkout of the library, which tests import as if it were installed in editable mode."""
    cache = CACHE / f"{name}-{PINS[name]}"
    if not list(cache.glob("*.tar.gz")):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", cache]
        subprocess.run([*pip, "--no-binary", name, f"{name}=={PINS[name]}"], check=True)
    with tarfile.open(next(cache.glob("*.tar.gz"))) as archive:
        archive.extractall(folder / "source", filter="data")
    checkout = Checkout(folder, next((folder / "source").iterdir()))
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


def without(text, nodes, filler=""):
    lines = text.splitlines(keepends=True)
    for start, end in sorted(map(span, nodes), reverse=True):
        while not filler and start and not lines[start - 1].strip():
            start -= 1
        lines[start:end] = [filler]
    return "".join(lines)


def defining(text, name):
    return [node for node in ast.parse(text).body if getattr(node, "name", None) == name]


def unexported(text, name):
    """Drops a name from `__all__` and from imports, in the layouts that these libraries use."""
    alone = rf"^\s*(['\"]?){name}\1,\n|^from [\w.]+ import {name}( as {name})?\n|^{name} = .*\n"
    text = re.sub(alone, "", text, flags=re.MULTILINE)
    lists = [
        node for node in ast.parse(text).body if isinstance(node, ast.ImportFrom) or "__all__" in ast.dump(node)[:60]
    ]
    lines = text.splitlines(keepends=True)
    for start, end in sorted(map(span, lists), reverse=True):
        lines[start:end] = [
            re.sub(rf"(['\"]?)\b{name}\b\1, ?|,\s*(['\"]?){name}\b\2", "", "".join(lines[start:end]), count=1)
        ]
    return "".join(lines)


def tests_using(text, name):
    """The tests of a file that use a name, each with its id within the file."""

    def uses(node):
        return any(name in (getattr(each, "id", None), getattr(each, "attr", None)) for each in ast.walk(node))

    found = {}
    for node in filter(uses, ast.parse(text).body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
    return found
