"""Makes workers import the checkout where they would otherwise import an installed copy of it."""

import importlib.machinery
import importlib.util
import sys
from dataclasses import dataclass, field
from pathlib import Path

from ..workspace.git import Git

_NOT_THE_PRODUCT = {"tests", "test", "testing", "docs", "doc", "examples", "scripts", "benchmarks", "setup", "conftest"}


@dataclass
class Shadowed:
    """`built` are the modules that only the copy has: compiled extensions and generated files."""

    names: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    built: dict[str, str] = field(default_factory=dict)


def find(git: Git, home: Path) -> Shadowed:
    shadowed = Shadowed()
    for folder in (home / "src", home / "lib", home):
        for entry in sorted(folder.glob("*")):
            name = entry.name.removesuffix(".py")
            is_package = (entry / "__init__.py").is_file() or (folder != home and any(entry.glob("*/__init__.py")))
            if not (is_package or entry.suffix == ".py") or not name.isidentifier():
                continue
            if name in _NOT_THE_PRODUCT or name in sys.stdlib_module_names or (folder != home and _is_package(folder)):
                continue
            spec = (
                getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
            )
            places = list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []
            if not places or any(Path(place).resolve() == entry.resolve() for place in places):
                continue
            shadowed.names.append(name)
            shadowed.folders += [str(folder)] * (str(folder) not in shadowed.folders)
            shadowed.built |= _built(git, entry, Path(places[0]))
    return shadowed


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def _built(git: Git, checkout: Path, copy: Path) -> dict[str, str]:
    compiled = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    absent = {
        (checkout / file.relative_to(copy)).relative_to(git.root).as_posix(): file
        for file in copy.rglob("*")
        if file.name.endswith((".py", *compiled)) and not (checkout / file.relative_to(copy)).exists()
    }
    generated = git.ignores(absent) if absent else set()
    return {
        ".".join([*file.relative_to(copy.parent).parts[:-1], file.name.partition(".")[0]]): str(file)
        for path, file in absent.items()
        if path in generated or file.name.endswith(compiled) or file.name == "_version.py"
    }
