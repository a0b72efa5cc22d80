"""A worker process: runs `pytest.main()` for one job, or pauses it half started and forks it for each job."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Generator

import pytest

from . import disguise
from .canary import Canary
from .channel import Channel, dump_stack_on_signal, fork
from .details import Project
from .protocol import Job, Launch
from .recorder import Recorder
from .selection import Selection
from .tracing import LineReport
from .trials import Trials
from .watcher import Watcher

_LOADED_BY_EACH_SESSION = ("pdb", "email.parser")


class Worker:
    """Sets one job up, and reports its end."""

    def __init__(self, channel: Channel, launch: Launch) -> None:
        self._channel, self._launch = channel, launch
        self._cleanup = contextlib.ExitStack()
        self._recorder: Recorder | None = None

    def begin(self, job: Job) -> tuple[Selection, Recorder, list[object]]:
        channel = self._channel
        channel.pid = os.getpid()
        channel.send("started")
        log = os.open(job.log, os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(self._launch.cwd)  # The folder may have been made anew.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dump_stack_on_signal()
        importlib.invalidate_caches()
        project = Project(self._launch.root, job.changed, job.changed_tests)
        if job.disguise:
            disguise.install(project)
        if job.coverage:
            import coverage

            measuring = coverage.Coverage(**job.coverage)
            measuring.start()
            self._cleanup.callback(measuring.save)
            self._cleanup.callback(measuring.stop)
        others: list[object] = [Canary(project, channel.send)]
        if job.watch:
            others.append(Watcher(job, project, channel))
        if job.traced:
            others.append(LineReport(job, project, channel))
        if job.alterations:
            others.append(Trials(job, project, channel))
        self._recorder = Recorder(job, project, channel.send, self._launch.checkout)
        return Selection(job, project), self._recorder, others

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

    def __init__(self, channel: Channel, project: Project, worker: Worker) -> None:
        self._channel, self._project, self._worker = channel, project, worker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        self._channel.send("ready")
        for name in _LOADED_BY_EACH_SESSION:
            importlib.import_module(name)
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
            elif pid := fork():
                self._channel.send("exit", code=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            else:
                return (yield from self._child(early_config, Job(**message)))
        os._exit(0)

    def _child(self, config: pytest.Config, job: Job) -> Generator[None]:
        selection, recorder, others = self._worker.begin(job)
        for plugin in (selection, recorder, *others):
            config.pluginmanager.register(plugin)
        # This hook call is under way, so the new plugins are no part of it.
        selection.adjust(config.known_args_namespace)
        return (yield from recorder.pytest_load_initial_conftests())


def main() -> None:
    channel = Channel()
    launch = Launch(**channel.receive())
    sys.path[:0] = launch.import_first
    worker = Worker(channel, launch)
    gc.freeze()  # pytest ends a session with several full collections.
    message = channel.receive()
    if "spare" in message:
        if Project(launch.root).is_imported():  # As a library of pytest's is. The job will be for other files.
            os._exit(0)
        message = channel.receive()
    if "serve" in message:
        plugins: list[object] = [ForkPoint(channel, Project(launch.root), worker)]
    else:
        selection, recorder, others = worker.begin(Job(**message))
        plugins = [selection, recorder, *others]
    sys.argv = ["pytest", *launch.args]
    worker.end(pytest.main(launch.args, plugins))
    os._exit(0)  # A thread that a test left running must not keep the worker alive.
