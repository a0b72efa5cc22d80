"""What a change declares that the project needs, and the commands that lock and install it."""

import ast
import configparser
import importlib
import importlib.metadata
import importlib.util
import os
import posixpath
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .store import Tree

LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry"}
INSTALLER_SETTINGS = ("uv.toml", "poetry.toml")
_MANIFEST = re.compile(r"(.*/)?(pyproject\.toml|setup\.(cfg|py)|[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt)")
_RECORDED_IN_LOCKS = ("project", "dependency-groups", "tool.uv", "tool.poetry")
_WAY_OUT = re.compile(rb'"(?:\.\./)+([^"\n]+)"')
_UNSATISFIABLE = re.compile(
    r"No solution found|No matching distribution|ResolutionImpossible|version solving failed|Failed to parse"
)
_UNREACHABLE = re.compile(r"Retrying \(|Could not fetch URL|network was disabled|401 Unauthorized|403 Forbidden")


@dataclass(frozen=True)
class Declared:
    """One that is optional belongs to an extra or a group, which this environment may well do without."""

    manifest: str
    requirement: Requirement
    extra: str = ""
    group: str = ""

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def is_optional(self) -> bool:
        return bool(self.extra or self.group)

    @property
    def is_lacking(self) -> bool:
        if self.requirement.marker and not self.requirement.marker.evaluate({"extra": ""}):
            return False
        importlib.invalidate_caches()
        try:
            return not self.requirement.specifier.contains(importlib.metadata.version(self.name), prereleases=True)
        except importlib.metadata.PackageNotFoundError:
            return True


@dataclass(frozen=True)
class Command:
    words: list[str]
    folder: str


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.fullmatch(path))


def added(base: Tree, head: Tree) -> list[Declared]:
    found = []
    for path in filter(is_manifest, base.patch_to(head)):
        old = {str(each.requirement) for each in _declared(path, base.text(path))}
        found += [each for each in _declared(path, head.text(path)) if str(each.requirement) not in old]
    return found


def _declared(path: str, text: str) -> Iterator[Declared]:
    readers = {".toml": _in_pyproject, ".cfg": _in_setup_cfg, ".py": _in_setup_py}
    suffix = PurePosixPath(path).suffix
    for line, extra, group in readers[suffix](text) if suffix in readers else _in_requirements(path, text):
        try:
            yield Declared(path, Requirement(line.partition(" #")[0].strip()), extra, group)
        except InvalidRequirement:  # Comments, options and paths.
            continue


_Lines = Iterator[tuple[str, str, str]]  # Each with its extra and its group.


def _in_requirements(path: str, text: str) -> _Lines:
    is_main = posixpath.basename(path) == "requirements.txt" and not re.search(r"(^|/)docs?/", path)
    for line in text.replace("\\\n", " ").splitlines():
        yield line.partition(" --")[0], "", "" if is_main else path


def _in_pyproject(text: str) -> _Lines:
    tables = _parsed(text)
    yield from ((line, "", "") for line in _strings(_table(tables, "project").get("dependencies")))
    for extra, lines in _table(tables, "project.optional-dependencies").items():
        yield from ((line, extra, "") for line in _strings(lines))
    for group, lines in _table(tables, "dependency-groups").items():
        yield from ((line, "", group) for line in _strings(lines))
    yield from ((line, "", "dev") for line in _strings(_table(tables, "tool.uv").get("dev-dependencies")))
    # Poetry's own tables have another syntax for versions, so only the names count.
    yield from ((name, "", "") for name in _table(tables, "tool.poetry.dependencies") if name != "python")
    for group in _table(tables, "tool.poetry.group"):
        yield from ((name, "", group) for name in _table(tables, f"tool.poetry.group.{group}.dependencies"))


def _in_setup_cfg(text: str) -> _Lines:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text)
    except configparser.Error:
        return
    yield from ((line, "", "") for line in parser.get("options", "install_requires", fallback="").splitlines())
    if parser.has_section("options.extras_require"):
        for extra, lines in parser.items("options.extras_require"):
            yield from ((line, extra, "") for line in lines.splitlines())


def _in_setup_py(text: str) -> _Lines:
    """The file is never run, so only a list that is written out in the call is found."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == "install_requires" and isinstance(node.value, ast.List):
            yield from ((str(item.value), "", "") for item in node.value.elts if isinstance(item, ast.Constant))


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _table(tables: dict[str, Any], name: str) -> dict[str, Any]:
    for key in name.split("."):
        inner = tables.get(key)
        tables = inner if isinstance(inner, dict) else {}
    return tables


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def lock_of(tree: Tree, manifest: str) -> str:
    """The lock file that goes with a manifest, if there is one. A workspace keeps it further up."""
    folders = PurePosixPath(manifest).parents if manifest.endswith("pyproject.toml") else ()
    return next((path for folder in folders for name in LOCKS if (path := str(folder / name)) in tree), "")


def outdated_locks(locked: Tree, head: Tree) -> list[str]:
    """Those that were right for `locked`, and whose manifests now say something else."""

    def recorded(tree: Tree, manifest: str) -> list[dict[str, Any]]:
        tables = _parsed(tree.text(manifest))
        return [_table(tables, name) for name in _RECORDED_IN_LOCKS]

    manifests = [path for path in locked.patch_to(head) if lock_of(head, path)]
    return sorted({lock_of(head, path) for path in manifests if recorded(locked, path) != recorded(head, path)})


def lock_command(lock: str) -> Command:
    return Command([LOCKS[posixpath.basename(lock)], "lock"], posixpath.dirname(lock) or ".")


def with_paths_restored(old: bytes, new: bytes, folder: Path) -> bytes:
    """Poetry records the way to a local package from the sandbox, and the lock file must have the way from `folder`."""
    ways = {way[0]: (folder / os.fsdecode(way[0].strip(b'"'))).resolve() for way in _WAY_OUT.finditer(old)}

    def restored(way: re.Match[bytes]) -> bytes:
        same = (known for known, target in ways.items() if target.as_posix().endswith(f"/{os.fsdecode(way[1])}"))
        return way[0] if way[0] in ways else next(same, way[0])

    return _WAY_OUT.sub(restored, new)


def install_commands(tree: Tree, lacking: list[Declared]) -> list[Command]:
    """With the project's own tool, and from the lock file where there is one."""
    commands = []
    for manifest in dict.fromkeys(each.manifest for each in lacking):
        wanted = [each for each in lacking if each.manifest == manifest]
        lock = posixpath.basename(lock_of(tree, manifest))
        words = _from_lock(LOCKS[lock], wanted) if lock else _by_name(wanted)
        commands.append(Command(words, posixpath.dirname(manifest) or "."))
    return commands


def _from_lock(tool: str, wanted: list[Declared]) -> list[str]:
    """The project and the folders that it depends on are left out, or they would be installed from the sandbox."""
    extras = sorted({each.extra for each in wanted if each.extra})
    groups = sorted({each.group for each in wanted if each.group})
    if tool == "uv":
        parts = [*(f"--extra={extra}" for extra in extras), *(f"--group={group}" for group in groups)]
        return ["uv", "sync", "--frozen", "--inexact", "--no-install-local", "--no-default-groups", *parts]
    parts = [*(f"--extras={extra}" for extra in extras), f"--only={','.join(['main', *groups])}"]
    return ["poetry", "install", "--no-root", "--no-directory", *parts]


def _by_name(wanted: list[Declared]) -> list[str]:
    requirements = [str(each.requirement) for each in wanted]
    if shutil.which("uv") and not importlib.util.find_spec("pip"):
        return ["uv", "pip", "install", *requirements]
    return [os.path.basename(sys.executable), "-m", "pip", "install", *requirements]


def environment(path: str) -> dict[str, str]:
    """Points each tool at the user's environment. In an argument, a path into the checkout would lead to the copy."""
    return {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), path]),
        "PYTHONPATH": "",
        "VIRTUAL_ENV": sys.prefix,
        "UV_PROJECT_ENVIRONMENT": sys.prefix,
        "UV_PYTHON": sys.executable,
        "PIP_NO_INPUT": "1",
        "POETRY_NO_INTERACTION": "1",
    }


def blames_declaration(output: str) -> bool:
    """Whether a tool failed because of what was declared, and not of the network, a login or the disk."""
    return bool(_UNSATISFIABLE.search(output)) and not _UNREACHABLE.search(output)
