"""Finding workflows: in the project, built in, from other plugins, or at a path."""

import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import folders
from ..api import Workflow
from ..errors import UsageError
from ..text import listed, nearest
from ..workflows import offered as built_in


def everything(home: Path, hooks: Any) -> dict[str, Workflow]:
    return {workflow.name: workflow for workflow in reversed(list(_candidates(home, hooks, "")))}


def find(name: str, home: Path, cwd: Path, hooks: Any) -> Workflow:
    """`name` may be `path/to/file.py` or `path/to/file.py:name`."""
    file, _, inner = name.rpartition(".py:") if ".py:" in name else (name.removesuffix(".py"), "", "")
    if file != name:
        path = cwd / f"{file}.py"
        found = {workflow.name: workflow for workflow in _load(path)}
        if chosen := found.get(inner or path.stem) or (not inner and len(found) == 1 and next(iter(found.values()))):
            return chosen
        raise UsageError(f"{path} defines these workflows: {listed(found) or 'none'}. Name one as {path.name}:NAME.")
    for workflow in _candidates(home, hooks, name):
        if workflow.name == name:
            return workflow
    known = everything(home, hooks)
    raise UsageError(f"There is no workflow {name}. {nearest(name, known)} To list them all: agentloop workflows")


def _candidates(home: Path, hooks: Any, name: str) -> Iterator[Workflow]:
    """Lazily, so that one broken file does not stop the others from being used."""
    paths = [path for folder in folders.upwards(home) for path in sorted(folder.glob(".agentloop/workflows/[!_]*.py"))]
    for path in paths:
        if path.stem == name or not name:
            yield from _load(path)
    for offered in [built_in.pytest_agentloop_workflows(), *(hooks.pytest_agentloop_workflows() if hooks else ())]:
        yield from [offered] if isinstance(offered, Workflow) else offered
    for path in paths:
        if name and path.stem != name:
            yield from _load(path)


def _load(path: Path) -> list[Workflow]:
    module = ModuleType(f"agentloop_workflow_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look their module up.
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # Not imported: bytecode could hide an edit.
    except Exception as error:
        raise UsageError(blame(error, str(path)) or f"{path} cannot be loaded: {error}") from None
    defined = (value for value in vars(module).values() if isinstance(value, Workflow))
    return [workflow for workflow in defined if workflow.function.__module__ == module.__name__]


def blame(error: BaseException, filename: str) -> str:
    """The place in a workflow's file that an error came from, if it did."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == filename]
    if isinstance(error, SyntaxError) and error.filename == filename:
        return f"{filename}:{error.lineno}: SyntaxError: {error.msg}"
    return f"{filename}:{lines[-1]}: {type(error).__name__}: {error}" if lines else ""
