"""The verbs of the `agentloop` command that execute a run."""

import argparse
import contextlib
import json
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

from .. import folders, options
from ..errors import UsageError
from ..reports.terminal import Terminal
from ..service import catalog, control
from ..service.request import Host
from ..text import decode
from ..workflows import harness_file
from . import background, hosting

Arguments = argparse.Namespace


def run(arguments: Arguments) -> int:
    if arguments.background:
        return _in_background(arguments)
    from . import session

    config = _pytest_config()
    home = session.home_of(config)
    args = hosting.workflow_arguments(options.given(arguments, options.STARTING), home) | getattr(arguments, "args", {})
    request = session.request(config, arguments.name, args, options.given(arguments, options.OVERRIDES))
    with _host(config.hook, home, arguments) as host:
        return hosting.code(control.start(request, host))


def resume(arguments: Arguments) -> int:
    if arguments.background:
        return _in_background(arguments)
    folder = folders.find_run(Path.cwd(), arguments.run)
    request, answer = control.stored_request(folder), {"approve": True, "reject": False}.get(arguments.verb)
    with _host(hosting.hooks_of(request.plugins), Path(request.home), arguments) as host:
        return hosting.code(control.resume(folder, options.given(arguments, options.OVERRIDES), host, answer=answer))


def cancel(arguments: Arguments) -> int:
    control.cancel(folders.find_run(Path.cwd(), arguments.run), Host(Terminal(sys.stdout, verbosity=-1)))
    return 0


def workflows(arguments: Arguments) -> int:
    from . import session

    with contextlib.redirect_stdout(sys.stderr):
        config = _pytest_config()
        found = catalog.everything(session.home_of(config), config.hook)
    rows = [
        {"name": name, "usage": each.usage, "description": each.description} for name, each in sorted(found.items())
    ]
    text = "\n".join(f"{row['usage']}\n    {row['description']}".rstrip() for row in rows)
    print(json.dumps(rows)) if arguments.json else Terminal(sys.stdout).say(text)
    return 0


def harness(arguments: Arguments) -> int:
    places = (folder / place for folder in folders.upwards(Path.cwd()) for place in harness_file.PLACES)
    if not (path := next((path for path in places if path.is_file()), None)):
        raise UsageError(harness_file.NO_HARNESS)
    try:
        found = harness_file.parse(str(path), decode(path.read_bytes()))
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: {error}") from None
    if arguments.agent and arguments.all:
        raise UsageError("Name one agent or give --all, not both.")
    if arguments.agent:
        found.require(arguments.agent)
    if arguments.agent or arguments.all:
        return run(
            Arguments(**{**vars(arguments), "verb": "run"}, name="harness", args={"agent": arguments.agent or ""})
        )
    rows = [f"  {name:<14} {agent.role}" for name, agent in found.agents.items()]
    start = (
        f"Run one with `agentloop harness {found.workflow.sequence[0]}`, or the sprint with `agentloop harness --all`."
    )
    Terminal(sys.stdout).say("\n".join([f"Harness {found.name}, sprint {found.current_sprint}:", *rows, start]))
    return 0


def _host(hooks: Any, home: Path, arguments: Arguments) -> contextlib.AbstractContextManager[Host]:
    verbosity = arguments.verbose - arguments.quiet
    return hosting.host(hooks, home, verbosity, arguments.color, detached=getattr(arguments, "detached", False))


def _in_background(arguments: Arguments) -> int:
    run_id = background.detach({name: value for name, value in vars(arguments).items() if name != "handler"})
    print(f"Run {run_id} goes on in the background. Follow it with: agentloop watch {run_id}")
    return 0


def _pytest_config() -> Any:
    """pytest as it would start here, with its settings and plugins loaded but no conftest."""
    import pytest

    found = []

    class Stop:
        # Outermost, so that pytest has not yet begun to capture output.
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
            found.append(early_config)
            raise _Enough
            yield

    class Late:
        def pytest_plugin_registered(self, plugin_name: str, manager: pytest.PytestPluginManager) -> None:
            if plugin_name in ("agentloop", "pytest_agentloop.plugin"):
                manager.register(Stop())

    with contextlib.suppress(_Enough):
        pytest.main([], [Late()])
    if not found:
        raise UsageError(
            "pytest cannot start here, or does not load the agentloop plugin. Make plain `pytest` start first."
        )
    return found[0]


class _Enough(Exception):
    pass


def _detached() -> int:
    usual = {"verbose": 0, "quiet": 1, "color": "no", "background": False, "detached": True}
    arguments = Arguments(**json.loads(sys.stdin.readline()) | usual)
    try:
        return run(arguments) if arguments.verb == "run" else resume(arguments)
    except UsageError as error:
        print(error)
        return 4


if __name__ == "__main__":
    raise SystemExit(_detached())
