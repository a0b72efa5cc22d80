"""The pytest plugin. Without an `--agent-*` flag it only declares its options."""

import contextlib
import os
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from . import hookspecs, options

_EXIT_CODE = pytest.StashKey[int]()
_ONLY_REPORTS = (
    "help",
    "version",
    "collectonly",
    "showfixtures",
    "show_fixtures_per_test",
    "markers",
    "cacheshow",
    "setuponly",
    "setupplan",
)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser.getgroup("agentloop", "agents that write tested code").addoption, options.ALL)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None]:
    """The whole run happens here, before any conftest has imported the project and before coverage has started."""
    if options.given(early_config.known_args_namespace, options.MODES | options.STARTING) and _is_asked(early_config):
        # pytest would rewrite the asserts in all our modules, which costs a second after each install.
        rewriter: object = early_config.pluginmanager.rewrite_hook
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not rewriter]
        early_config.stash[_EXIT_CODE] = _run(early_config)
        args.clear()
        # What is left of this hook would import the project into this unconfined process.
        for other in early_config.hook.pytest_load_initial_conftests.get_hookimpls():
            if not (other.wrapper or other.hookwrapper):
                other.function = lambda *args: None  # type: ignore[misc]
    return (yield)


def _run(config: pytest.Config) -> int:
    from .models.sdk_process import SdkProcess

    with contextlib.closing(SdkProcess()) as sdk:
        if set(options.given(config.known_args_namespace, options.MODES)) & set(options.NEED_A_MODEL):
            sdk.start()  # Before our own imports, which it takes longer than.
        from .frontends import session

        return session.run(config, sdk)


def _is_asked(config: pytest.Config) -> bool:
    if any(getattr(config.known_args_namespace, name, None) for name in _ONLY_REPORTS):
        return False
    # Workers, ours and pytest-xdist's, inherit flags that are in `addopts`.
    in_worker = "AGENTLOOP_WORKER" in os.environ or "PYTEST_XDIST_WORKER" in os.environ
    return not in_worker or any(str(arg).startswith(options.PREFIX) for arg in config.invocation_params.args)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    return config.stash.get(_EXIT_CODE, None)


def pytest_configure(config: pytest.Config) -> None:
    if orders := getattr(config, "workerinput", {}).get("agentloop"):
        from .worker import xdist_worker

        xdist_worker.join(config, orders)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Reports are Markdown, which a project may collect as doctests."""
    is_run = collection_path.name[:8].isdigit() and (collection_path / "journal.jsonl").exists()
    return is_run or None
