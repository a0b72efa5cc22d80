"""What the pytest session and the command share: making this process a safe host for a run."""

import contextlib
import functools
import gc
import importlib.machinery
import importlib.metadata
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import folders, hookspecs
from ..errors import UsageError
from ..events import Event, Opened
from ..models.sdk_process import SdkProcess
from ..reports import github
from ..reports.safe import for_terminal
from ..reports.summary import Summary
from ..reports.terminal import Terminal
from ..service.ending import is_disk_full
from ..service.request import Host

_HOOKS = [name for name in vars(hookspecs) if name.startswith("pytest_agentloop_")]
_COVERAGE_OPTIONS = {
    "branch": "branch",
    "source": "source",
    "source_pkgs": "source_pkgs",
    "include": "run_include",
    "omit": "run_omit",
    "concurrency": "concurrency",
}


@contextlib.contextmanager
def host(
    hooks: Any, home: Path, verbosity: int, colour: str, sdk: SdkProcess, *, detached: bool = False
) -> Iterator[Host]:
    path = list(sys.path)
    root = next(reversed(list(folders.upwards(home))))
    root = root if (root / ".git").exists() else home

    def isolate() -> None:
        """This process is not confined, so from here on it imports nothing from the project."""
        inside = (entry for entry in path if Path(entry).resolve().is_relative_to(root) and "-packages" not in entry)
        ours = {str(Path(__file__).parents[2]), *(entry for entry in path if entry.startswith(sys.base_prefix))}
        hidden = set(inside) - ours
        for name in _our_dependencies() if hidden else ():
            # The project may be a library that this plugin needs. No agent has touched it yet.
            if importlib.machinery.PathFinder.find_spec(name, sorted(hidden)):
                importlib.import_module(name)
        sys.path[:] = [entry for entry in path if entry not in hidden]

    def listen(event: Event) -> None:
        if isinstance(event, Opened) and detached:
            let_go(event.run_id)

    def publish(events: list[Event]) -> None:
        github.publish(events, sys.stdout)

    interactive = (
        not detached and sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty() and not os.getenv("CI")
    )
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)  # Trees and results are a great many objects, and none of them garbage.
    try:
        with _outer_coverage() as coverage:
            terminal = Terminal(sys.stdout, verbosity, colour)
            yield Host(terminal, hooks, None, interactive, coverage, listen, isolate, publish, sdk)
    finally:
        sys.path[:] = path
        gc.freeze()  # Or the interpreter spends a long moment on them as it exits.
        gc.set_threshold(*thresholds)


@functools.cache
def _our_dependencies() -> list[str]:
    found = ["pytest_agentloop"]
    for name in found:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            needed = (line for line in importlib.metadata.requires(name) or [] if "extra" not in line)
            found += {re.split(r"[^\w-]", line)[0].lower().replace("-", "_") for line in needed} - set(found)
    return found[1:]


def code(summary: Summary) -> int:
    return 2 if summary.exit_code is None else summary.exit_code


def safe(error: BaseException) -> str:
    return for_terminal(str(error))


def stopped(error: BaseException) -> int:
    """For what ends a run before its journal exists, or when that can no longer be written."""
    if not (isinstance(error, KeyboardInterrupt) or is_disk_full(error)):
        raise error
    why = "Interrupted." if isinstance(error, KeyboardInterrupt) else "The disk is full. Free some space."
    with contextlib.suppress(OSError):
        print(f"agentloop: {why} If a run had started, go on with: agentloop resume", file=sys.stderr)
    return 2


def workflow_arguments(starting: dict[str, Any], home: Path) -> dict[str, Any]:
    args: dict[str, Any] = {name.replace("-", "_"): True for name in ("review", "require-tests") if name in starting}
    for pair in starting.get("arg", []):
        key, separator, value = pair.partition("=")
        if not separator:
            raise UsageError(f"An argument is given as KEY=VALUE, not as {pair!r}.")
        args[key] = value
    if follows := starting.get("continue") or args.get("follows"):
        args["follows"] = folders.find_run(home, follows).name
    return args


def modules_with_hooks(hooks: Any) -> dict[str, str]:
    found = {}
    for name in _HOOKS:
        for implementation in getattr(hooks, name).get_hookimpls():
            module = implementation.plugin
            if file := getattr(module, "__file__", None):
                depth = module.__name__.count(".") + hasattr(module, "__path__")
                found[module.__name__] = str(Path(file).parents[depth])
    return found


def hooks_of(modules: dict[str, str]) -> Any:
    """Only the plugins that a run has used. Others could be the project itself, as a model left it."""
    import pytest

    manager = pytest.PytestPluginManager()
    manager.add_hookspecs(hookspecs)
    for name, folder in modules.items():
        sys.path.append(folder)
        try:
            manager.register(importlib.import_module(name))
        except ImportError as error:
            raise UsageError(f"This run uses the plugin {name}, which cannot be imported: {error}") from None
        finally:
            sys.path.pop()
    return manager.hook


def let_go(run_id: str) -> None:
    """Tells the process that started this one the run's id, and closes the pipe to it."""
    print(json.dumps({"run_id": run_id}), flush=True)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


@contextlib.contextmanager
def _outer_coverage() -> Iterator[dict[str, Any] | None]:
    """Under `coverage run -m pytest`, the final worker measures, and its data becomes this process's."""
    outer = "coverage" in sys.modules and sys.modules["coverage"].Coverage.current()
    if not outer:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="agentloop-") as folder:
        options = {name: getattr(outer.config, source, None) or None for name, source in _COVERAGE_OPTIONS.items()}
        options |= {
            "config_file": outer.config.config_file or False,
            "data_file": f"{Path(folder).resolve()}/data",
            "data_suffix": False,
        }
        outer.stop()
        try:
            yield options
        finally:
            outer.start()
            for file in sorted(Path(folder).glob("data*"), key=os.path.getmtime)[-1:]:
                inner = sys.modules["coverage"].CoverageData(str(file))
                inner.read()
                outer.get_data().update(inner)
