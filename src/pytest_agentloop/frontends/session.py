"""From a pytest command line to the service."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from .. import folders, options
from ..errors import UsageError
from ..models.sdk_process import SdkProcess
from ..service import control
from ..service.request import Request
from ..text import decode
from . import hosting

_LARGEST_SPEC_FILE = 4 << 20
_INTERACTIVE = {"usepdb": "--pdb", "trace": "--trace", "looponfail": "--looponfail"}
_MARKS_A_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", ".git")


def run(config: pytest.Config, sdk: SdkProcess) -> int:
    known = config.known_args_namespace
    verbosity = getattr(known, "verbose", 0)
    try:
        for name, flag in _INTERACTIVE.items():
            if getattr(known, name, False):
                raise UsageError(
                    f"{flag} needs a person at the keyboard, and agents run tests unattended. Leave it out."
                )
        if not (modes := options.given(known, options.MODES)):
            flag = next(iter(options.given(known, options.STARTING)))
            raise UsageError(
                f'--agent-{flag} only says how to run. Say what to run too, as in --agent-implement "<spec>".'
            )
        (mode, value), *others = modes.items()
        if others:
            raise UsageError(f"--agent-{mode} and --agent-{others[0][0]} cannot be combined. Choose one.")
        home, overrides = home_of(config), options.given(known, options.OVERRIDES)
        with hosting.host(config.hook, home, verbosity, getattr(known, "color", "auto"), sdk) as host:
            if mode == "resume":
                return hosting.code(control.resume(folders.find_run(home, value), overrides, host))
            name, args = _workflow(mode, value, options.given(known, options.STARTING), home)
            return hosting.code(control.start(request(config, name, args, overrides), host))
    except UsageError as error:
        raise pytest.UsageError(hosting.safe(error)) from None
    except (OSError, KeyboardInterrupt) as error:
        return hosting.stopped(error)


def home_of(config: pytest.Config) -> Path:
    """pytest's root folder, unless that is only where its tests are."""
    root, here = config.rootpath.resolve(), config.invocation_params.dir.resolve()
    if not _is_in_a_repository(root) and _is_in_a_repository(here):
        root = here  # pytest took the value of one of our options, such as a spec file, for a path of tests.
    elif config.inipath and root.name not in ("tests", "test"):
        return root
    return next(
        (folder for folder in folders.upwards(root) if any((folder / n).exists() for n in _MARKS_A_PROJECT)), root
    )


def _is_in_a_repository(folder: Path) -> bool:
    return any((above / ".git").exists() for above in folders.upwards(folder))


def request(config: pytest.Config, workflow: str, args: dict[str, Any], overrides: dict[str, Any]) -> Request:
    known, cwd = config.known_args_namespace, config.invocation_params.dir.resolve()
    ours = argparse.ArgumentParser(add_help=False, allow_abbrev=False, fromfile_prefix_chars="@")
    options.declare(ours.add_argument, options.ALL)
    _, pytest_args = ours.parse_known_args([os.fspath(arg) for arg in config.invocation_params.args])
    # `python -m pytest` puts the current folder on the path and `pytest` does not; workers must do the same.
    here = sum(Path(entry).resolve() == cwd for entry in sys.path)
    here -= sum(Path(entry).resolve() == cwd for entry in config.getini("pythonpath"))
    junit = getattr(known, "xmlpath", None)
    return Request(
        workflow,
        str(home_of(config)),
        str(cwd),
        args,
        overrides,
        pytest_args,
        import_first=[str(cwd)] * (here > 0),
        outputs=[_absolute(cwd, path) for path in _outputs(config)],
        junit=_absolute(cwd, junit) if junit else "",
        appends_coverage=bool(getattr(known, "cov_append", False)),
        plugins=hosting.modules_with_hooks(config.hook),
    )


def _workflow(mode: str, value: Any, starting: dict[str, Any], home: Path) -> tuple[str, dict[str, Any]]:
    args = hosting.workflow_arguments(starting, home)
    if mode == "workflow":
        return value, args
    if mode == "spec-file":
        return "implement", {"spec": _read_spec(Path(value)), **args}
    if mode == "verify":
        return mode, {"base": value, **args}
    return mode, args if mode == "fix" else {"spec": value, **args}


def _read_spec(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_SPEC_FILE + 1)
        if len(data) > _LARGEST_SPEC_FILE:
            raise UsageError(f"The spec file {path} is far larger than a spec may be. Split the work.")
        return decode(data)
    except OSError as error:
        raise UsageError(f"The spec file {path} cannot be read: {error.strerror}.") from None
    except UnicodeError as error:
        raise UsageError(f"The spec file {path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def _outputs(config: pytest.Config) -> list[str]:
    """Where the user's options tell pytest to write, which confinement must allow."""
    known = vars(config.known_args_namespace)
    named = ("xmlpath", "log_file", "htmlpath", "report_log", "json_report_file", "allure_report_dir")
    paths = [known.get(name) for name in named] + list((known.get("cov_report") or {}).values())
    if known.get("cov_source") and not known.get("no_cov"):
        paths += _coverage_outputs(known["cov_config"])
    if "log_file" in known and config.getini("log_file"):
        paths.append(config.getini("log_file"))
    if "cacheclear" in known and not (config.rootpath / config.getini("cache_dir")).resolve().is_relative_to(
        config.rootpath
    ):
        paths.append(config.rootpath / config.getini("cache_dir"))
    # These two are deleted and made anew, which takes the right to write beside them.
    beside = (os.path.abspath(path) for path in (known.get("basetemp"), os.environ.get("COVERAGE_FILE")) if path)
    paths += [path if Path(path).is_relative_to(config.rootpath) else os.path.dirname(path) for path in beside]
    return [str(path) for path in paths if path and path != "skip-covered"]


def _coverage_outputs(settings_file: str) -> list[str]:
    import coverage

    try:
        settings = coverage.Coverage(config_file=settings_file)
    except coverage.CoverageException:  # The session itself says what is wrong.
        return []
    names = ("run:data_file", "xml:output", "json:output", "lcov:output", "html:directory")
    return [path for name in names if not os.path.isabs(path := str(settings.get_option(name)))]


def _absolute(cwd: Path, path: str) -> str:
    return str((cwd / os.path.expanduser(os.path.expandvars(path))).resolve())
