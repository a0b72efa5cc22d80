"""How the project and its dependencies are installed in the user's environment."""

import importlib.machinery
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from ..project.repository import Repository

_NOT_THE_PRODUCT = {"tests", "test", "testing", "docs", "doc", "examples", "scripts", "benchmarks", "setup", "conftest"}


@dataclass(frozen=True)
class Shadowed:
    """The packages of the checkout that an installed copy would hide, and the folders that hold them."""

    names: list[str]
    folders: list[str]
    built: dict[str, str]  # The modules that only the copy has: compiled extensions and generated files.
    importable: list[str]  # All that is on the user's import path.


def find(repository: Repository, home: Path) -> Shadowed:
    names, folders, built = [], [], dict[str, str]()
    for folder in (home / "src", home / "lib", home):
        if folder != home and (folder / "__init__.py").exists():
            continue
        for entry in sorted(folder.glob("*")):
            name = entry.name.removesuffix(".py")
            is_package = (entry / "__init__.py").is_file() or (folder != home and any(entry.glob("*/__init__.py")))
            is_product = name.isidentifier() and name not in _NOT_THE_PRODUCT and name not in sys.stdlib_module_names
            if is_product and (is_package or entry.suffix == ".py") and (copy := _installed_copy(name, entry)):
                names.append(name)
                folders.append(str(folder))
                built |= _built(repository, entry, copy)
    return Shadowed(names, list(dict.fromkeys(folders)), built, list(filter(os.path.isabs, sys.path)))


def _installed_copy(name: str, entry: Path) -> Path | None:
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
    places = [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]] if spec else []
    if not places or any(place.resolve() == entry.resolve() for place in places):
        return None
    return places[0]


def _built(repository: Repository, checkout: Path, copy: Path) -> dict[str, str]:
    compiled = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    absent = {
        (checkout / file.relative_to(copy)).relative_to(repository.root).as_posix(): file
        for file in copy.rglob("*")
        if file.name.endswith((".py", *compiled)) and not (checkout / file.relative_to(copy)).exists()
    }
    generated = repository.ignores(absent)
    return {
        ".".join([*file.relative_to(copy.parent).parts[:-1], file.name.partition(".")[0]]): str(file)
        for path, file in absent.items()
        if path in generated or file.name.endswith(compiled) or file.name == "_version.py"
    }
