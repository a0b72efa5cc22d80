"""Leads every import of the checkout to its copy.

Each Python in a sandbox runs this file at start-up, so it imports next to nothing, and nothing in `find_spec`.
"""

import os
import site
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class Redirect:
    def __init__(self, checkout: str, copy: str, environment: str, built: "dict[str, str]") -> None:
        self._checkout, self._copy, self._environment, self._built = checkout, copy, environment, built

    def install(self, first: "list[str]", packages: "list[str]") -> None:
        """`first` go ahead of installed copies of the project. `packages` are the user's site folders."""
        if self not in sys.meta_path:  # Python reads `.pth` files twice.
            sys.meta_path.insert(0, self)
            sys.path[:0] = first
            for folder in packages:
                site.addsitedir(folder)
        sys.path[:] = dict.fromkeys(map(self._mapped, sys.path))

    def _mapped(self, path: str) -> str:
        if not os.path.isabs(path) or "-packages" in path or _is_within(path, self._copy):
            return path
        real = os.path.realpath(path)
        in_environment = _is_within(real, self._environment) and _is_within(self._environment, self._checkout + os.sep)
        if in_environment or not _is_within(real, self._checkout):
            return path
        return self._copy + real[len(self._checkout) :]

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
            if spec:
                return self._in_the_copy(spec)
        return _from_file(name, self._built[name]) if name in self._built else None

    def _in_the_copy(self, spec: ModuleSpec) -> ModuleSpec:
        if not (spec.has_location and spec.origin):
            folders = list(spec.submodule_search_locations or ())
            if folders != list(map(self._mapped, folders)):
                spec.submodule_search_locations = list(map(self._mapped, folders))
            return spec
        file = self._mapped(spec.origin)
        if file == spec.origin:
            return spec
        if os.path.exists(file):
            return _from_file(spec.name, file, is_package=spec.submodule_search_locations is not None)
        # The change has removed it, or has made a package of a module.
        place = os.path.dirname(file) if spec.submodule_search_locations else file
        moved = PathFinder.find_spec(spec.name, [os.path.dirname(place)])
        if not moved:
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        return moved


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def _from_file(name: str, file: str, is_package: bool = False) -> ModuleSpec:
    loader = ExtensionFileLoader if file.endswith(tuple(EXTENSION_SUFFIXES)) else SourceFileLoader
    spec = ModuleSpec(name, loader(name, file), origin=file)
    spec.has_location = True
    spec.submodule_search_locations = [os.path.dirname(file)] if is_package else None
    return spec


def run_next_sitecustomize(ours: str) -> None:
    """Ours hides the user's own."""
    later = sys.path[sys.path.index(ours) + 1 :] if ours in sys.path else []
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in later if entry != ours])
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = type(sys)("sitecustomize")
        module.__file__, module.__spec__ = spec.origin, spec
        spec.loader.exec_module(module)
