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
from ..reports.summary import Summary
from ..reports.terminal import Terminal
from ..service import catalog, control, runs
from ..service.request import Host
from ..text import decode
from ..workflows import harness_file
from . import background, hosting

Arguments = argparse.Namespace

_PLUGINS_THAT_WE_READ = ("agentloop", "pytest_cov", "xdist")


def run(arguments: Arguments) -> int:
    return _execute(arguments, arguments.name, getattr(arguments, "args", {}))


def verify(arguments: Arguments) -> int:
    return _execute(arguments, "verify", {"base": arguments.base} if arguments.base else {})


def _execute(arguments: Arguments, name: str, args: dict[str, Any]) -> int:
    if arguments.background:
        return _in_background(arguments)
    return hosting.code(start(arguments, name, args))


def start(arguments: Arguments, name: str, args: dict[str, Any]) -> Summary:
    from . import session

    config = _pytest_config(arguments.pytest_args, trusted=name != "verify")
    home = session.home_of(config)
    args = hosting.workflow_arguments(options.given(arguments, options.STARTING), home) | args
    request = session.request(config, name, args, options.given(arguments, options.OVERRIDES))
    with _host(config.hook, home, arguments) as host:
        return control.start(request, host)


def resume(arguments: Arguments) -> int:
    folder = folders.find_run(Path.cwd(), arguments.run)
    if arguments.background and runs.status(folder).status != "passed":
        return _in_background(arguments)
    request, answer = control.stored_request(folder), {"approve": True, "reject": False}.get(arguments.verb)
    with _host(hosting.hooks_of(request.plugins), Path(request.home), arguments) as host:
        return hosting.code(control.resume(folder, options.given(arguments, options.OVERRIDES), host, answer=answer))


def tell(arguments: Arguments) -> int:
    folder = folders.find_run(Path.cwd(), arguments.run)
    if arguments.background:
        return _in_background(arguments)
    if not control.tell(folder, arguments.text):
        return resume(arguments)
    if getattr(arguments, "detached", False):
        hosting.let_go(folder.name)
    print(
        f"Run {folder.name} will take this once its current step is done. Follow it with: agentloop watch {folder.name}"
    )
    return 0


def cancel(arguments: Arguments) -> int:
    control.cancel(folders.find_run(Path.cwd(), arguments.run), Host(Terminal(sys.stdout, verbosity=-1)))
    return 0


def workflows(arguments: Arguments) -> int:
    from . import session

    with contextlib.redirect_stdout(sys.stderr):
        config = _pytest_config([], trusted=True)
        found = catalog.everything(session.home_of(config), config.hook)
    rows = [
        {"name": name, "usage": each.usage, "description": each.description} for name, each in sorted(found.items())
    ]
    text = "\n".join(f"{row['usage']}\n    {row['description']}".rstrip() for row in rows)
    if arguments.json:
        print(json.dumps(rows))
    else:
        Terminal(sys.stdout).say(text)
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
        return _execute(arguments, "harness", {"agent": arguments.agent or ""})
    rows = [f"  {name:<14} {agent.role}" for name, agent in found.agents.items()]
    start = (
        f"Run one with `agentloop harness {found.workflow.sequence[0]}`, or the sprint with `agentloop harness --all`."
    )
    Terminal(sys.stdout).say("\n".join([f"Harness {found.name}, sprint {found.current_sprint}:", *rows, start]))
    return 0


def _host(hooks: Any, home: Path, arguments: Arguments) -> contextlib.AbstractContextManager[Host]:
    verbosity = arguments.verbose - arguments.quiet
    return hosting.host(
        hooks, home, verbosity, arguments.color, arguments.sdk, detached=getattr(arguments, "detached", False)
    )


def _in_background(arguments: Arguments) -> int:
    run_id = background.detach(arguments.words)
    print(f"Run {run_id} goes on in the background. Follow it with: agentloop watch {run_id}")
    return 0


def _pytest_config(args: list[str], *, trusted: bool) -> Any:
    """pytest as it would start here, with its settings and plugins loaded but no conftest.

    Files that are not `trusted` could name their own code as a plugin, so then only the plugins we read are loaded.
    """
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

        def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
            if not trusted:
                for name in _PLUGINS_THAT_WE_READ:
                    pluginmanager.load_setuptools_entrypoints("pytest11", name)
                vars(pluginmanager).update(import_plugin=_nothing, load_setuptools_entrypoints=_nothing)

    with contextlib.suppress(_Enough):
        pytest.main(args, [Late()])
    if not found:
        raise UsageError(
            "pytest cannot start here, or does not load the agentloop plugin. Make plain `pytest` start first."
        )
    return found[0]


def _nothing(*args: object, **options: object) -> None:
    pass


class _Enough(Exception):
    pass
