"""What a change declares that the project needs, and the commands that lock and install it."""

import importlib
import importlib.metadata
import importlib.util
import posixpath
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .store import Tree

LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry"}
_MANIFEST = re.compile(r"(.*/)?(pyproject\.toml|requirements[^/]*\.txt|requirements/[^/]+\.txt)")


@dataclass(frozen=True)
class Declared:
    """One that is `optional` belongs to an extra or a group, which this environment may well do without."""

    manifest: str
    requirement: Requirement
    optional: bool

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def is_lacking(self) -> bool:
        if self.requirement.marker and not self.requirement.marker.evaluate({"extra": ""}):
            return False
        importlib.invalidate_caches()
        try:
            return not self.requirement.specifier.contains(importlib.metadata.version(self.name), prereleases=True)
        except importlib.metadata.PackageNotFoundError:
            return True


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.fullmatch(path))


def added(base: Tree, head: Tree) -> list[Declared]:
    found = []
    for path in filter(is_manifest, base.patch_to(head)):
        old = {str(each.requirement) for each in _declared(path, base.text(path))}
        found += [each for each in _declared(path, head.text(path)) if str(each.requirement) not in old]
    return found


def _declared(path: str, text: str) -> Iterator[Declared]:
    if path.endswith(".txt"):
        optional = posixpath.basename(path) != "requirements.txt" or "doc" in path
        lines = [(line.partition(" #")[0], optional) for line in text.splitlines()]
    else:
        lines = list(_in_pyproject(text))
    for line, optional in lines:
        try:
            yield Declared(path, Requirement(line.strip()), optional)
        except InvalidRequirement:  # Comments, options and paths.
            continue


def _in_pyproject(text: str) -> Iterator[tuple[str, bool]]:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return
    project, poetry = tables.get("project", {}), tables.get("tool", {}).get("poetry", {})
    yield from ((str(line), False) for line in project.get("dependencies", []))
    for group in (*project.get("optional-dependencies", {}).values(), *tables.get("dependency-groups", {}).values()):
        yield from ((line, True) for line in group if isinstance(line, str))
    # Poetry's own tables have another syntax for versions, so only the names count.
    yield from ((name, False) for name in poetry.get("dependencies", {}) if name != "python")
    for group in poetry.get("group", {}).values():
        yield from ((name, True) for name in group.get("dependencies", {}))


def lock_of(tree: Tree, manifest: str) -> str:
    """The lock file that goes with a manifest, if there is one. A workspace keeps it further up."""
    folders = Path(manifest).parents if manifest.endswith("pyproject.toml") else ()
    return next((path for folder in folders for name in LOCKS if (path := (folder / name).as_posix()) in tree), "")


def lock_command(lock: str) -> list[str]:
    return [LOCKS[posixpath.basename(lock)], "lock"]


def install_command(tree: Tree, lacking: list[Declared]) -> list[str]:
    """With the project's own tool, in the locked versions where there is a lock file."""
    lock = lock_of(tree, lacking[0].manifest)
    if lock.endswith("poetry.lock"):
        return ["poetry", "install", "--no-root", "--no-interaction"]
    wanted = [str(each.requirement) for each in lacking]
    if shutil.which("uv") and (lock or not importlib.util.find_spec("pip")):
        pins = _pins(tomllib.loads(tree.text(lock)), [each.name for each in lacking]) if lock else []
        return ["uv", "pip", "install", "--python", sys.executable, *wanted, *pins]
    return [sys.executable, "-m", "pip", "install", "--no-input", *wanted]


def _pins(lock: dict[str, Any], names: list[str]) -> list[str]:
    """These packages and all that they always need, as `uv.lock` has them."""
    pins = []
    for name in names:  # The list grows as it is read.
        versions = [package for package in lock.get("package", []) if package["name"] == name]
        if len(versions) == 1 and "registry" in versions[0]["source"]:
            pins.append(f"{name}=={versions[0]['version']}")
            needs = (each["name"] for each in versions[0].get("dependencies", []) if "marker" not in each)
            names += [need for need in needs if need not in names]
    return pins
