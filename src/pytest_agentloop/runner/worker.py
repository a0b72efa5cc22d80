"""A worker process: runs `pytest.main()` for one job, or pauses it half started and forks it for each job."""

import atexit
import contextlib
import gc
import importlib
import json
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from . import disguise, imports, posix
from .canary import Canary
from .details import Project
from .protocol import Job, Launch
from .recorder import Recorder
from .selection import Selection
from .watcher import Watcher


class Channel:
    """Takes over stdin and stdout, so that tests can neither read the jobs nor print into the reports."""

    def __init__(self) -> None:
        self._jobs, self._reports, self.pid = open(os.dup(0), "rb"), os.dup(1), os.getpid()  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> dict[str, Any]:
        if not (line := self._jobs.readline()):
            os._exit(0)
        return dict(json.loads(line))

    def send(self, kind: str, /, **data: Any) -> None:
        if os.getpid() == self.pid:  # A test's own forks must not speak for the session.
            rest = json.dumps({"is": kind, **data}).encode() + b"\n"
            while rest:
                rest = rest[os.write(self._reports, rest) :]


class Session:
    """Sets one job up, and reports its end."""

    def __init__(self, channel: Channel, project: Project) -> None:
        self._channel, self._project = channel, project
        self._cleanup = contextlib.ExitStack()
        self._recorder: Recorder | None = None

    def begin(self, job: Job) -> list[object]:
        self._channel.pid = os.getpid()
        self._channel.send("started")
        log = os.open(job.log, os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        posix.dump_stack_on_signal()
        importlib.invalidate_caches()
        project, send = self._project, self._channel.send
        project.changed = {path: set(lines) for path, lines in job.changed.items()}
        imports.overlay(project, job.overlay)
        if job.disguise:
            disguise.install(project)
        if job.coverage:
            import coverage

            measuring = coverage.Coverage(**job.coverage)
            measuring.start()
            self._cleanup.callback(measuring.save)
            self._cleanup.callback(measuring.stop)
        self._recorder = Recorder(job, project, send)
        watchers = [Watcher(job, project, send)] if job.watch else []
        return [Selection(job, project), self._recorder, Canary(project, send), *watchers]

    def end(self, returned: int) -> None:
        self._cleanup.close()
        if self._recorder:
            self._recorder.finish(returned)
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()


class ForkPoint:
    """Waits where pytest has loaded its plugins but no conftest, and so none of the project."""

    def __init__(self, channel: Channel, project: Project, session: Session) -> None:
        self._channel, self._project, self._session = channel, project, session

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        self._channel.send("ready")
        waiting = []
        while message := self._channel.receive():  # The empty answer says that this process has been counted.
            waiting.append(message)
        while not self._project.is_imported():
            message = waiting.pop(0) if waiting else self._channel.receive()
            if "preload" in message:
                try:
                    for name in message["preload"]:
                        importlib.import_module(name)
                except BaseException:
                    break
                gc.freeze()
            elif pid := posix.fork():
                self._channel.send("exit", code=posix.wait(pid))
            else:
                return (yield from self._child(early_config, Job(**message)))
        os._exit(0)

    def _child(self, config: pytest.Config, job: Job) -> Generator[None]:
        selection, recorder, *others = self._session.begin(job)
        assert isinstance(selection, Selection)
        assert isinstance(recorder, Recorder)
        for plugin in (selection, recorder, *others):
            config.pluginmanager.register(plugin)
        # This hook call is under way, so the new plugins are no part of it.
        selection.adjust(config.known_args_namespace)
        return (yield from recorder.pytest_load_initial_conftests())


def main() -> None:
    channel = Channel()
    launch = Launch(**channel.receive())
    sys.path[:0] = launch.import_first
    imports.add_built(launch.built_modules)
    project = Project(launch.root)
    session = Session(channel, project)
    gc.freeze()  # pytest ends a session with several full collections.
    message = channel.receive()
    if "serve" in message:
        plugins, args = [ForkPoint(channel, project, session)], launch.args
    else:
        # Rewriting would read a plugin's file from the disk, past the overlay.
        plugins, args = session.begin(Job(**message)), launch.args + ["--assert=plain"] * bool(message["overlay"])  # type: ignore[assignment]
    sys.argv = ["pytest", *args]
    session.end(pytest.main(args, plugins))
    os._exit(0)  # A thread that a test left running must not keep the worker alive.


if __name__ == "__main__":
    main()
