"""Import hooks of a worker: mutants that never touch the disk, and modules that only an installed copy has."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import PurePosixPath
from types import CodeType

from .details import Project


class _Given(importlib.machinery.SourceFileLoader):
    source = ""

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


class _Overlay:
    def __init__(self, project: Project, sources: dict[str, str]) -> None:
        self._project, self._sources = project, sources
        self._names = {part for path in sources for part in PurePosixPath(path).with_suffix("").parts[-2:]}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.rpartition(".")[2] not in self._names:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.origin and (source := self._sources.get(self._project.relative(spec.origin))):
            loader = spec.loader = _Given(name, spec.origin)
            loader.source = source
        return spec


class _Built:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        file = self._files.get(name, "")
        return importlib.util.spec_from_file_location(name, file) if os.path.exists(file) else None


def overlay(project: Project, sources: dict[str, str]) -> None:
    if sources:
        sys.meta_path.insert(0, _Overlay(project, sources))


def add_built(files: dict[str, str]) -> None:
    if files:
        sys.meta_path.append(_Built(files))
