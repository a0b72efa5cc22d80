"""The supervisor's side of pytest sessions: a warm worker for rounds, and a fresh one for each verdict."""

import contextlib
import dataclasses
import json
import linecache
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psutil

from ..redaction import Secrets
from . import posix, process
from .confine import Confinement
from .protocol import Failure, Frame, Job, Launch, Outcome

Progress = Callable[[str], None]
Message = dict[str, Any]

_STACK_LINE = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_LEAST_START_UP = 30
_SHUTDOWN = 10


class _Worker:
    def __init__(self, argv: list[str], cwd: Path, env: Mapping[str, str], launch: Launch) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=self.log, start_new_session=True
        )
        self.messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.own: list[psutil.Process] = []
        threading.Thread(target=self._listen, daemon=True).start()
        self.send(dataclasses.asdict(launch))

    def send(self, message: Message) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # Its death is reported by `_listen`.
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # Start-up code may print before the worker takes the pipe.
                    if isinstance(message := json.loads(line), dict) and "is" in message:
                        self.messages.put(message)
        self.messages.put({"is": "exit", "code": self.process.wait(), "gone": True})

    def end(self) -> None:
        assert self.process.stdin
        process.end(self.process)
        self.log.close()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Workers:
    def __init__(
        self, launch: Launch, cwd: Path, env: Mapping[str, str], confinement: Confinement, secrets: Secrets
    ) -> None:
        self._launch, self._cwd, self._env, self._secrets = launch, cwd, env, secrets
        self._argv = confinement.wrap([sys.executable, "-P", "-m", "pytest_agentloop.runner.worker"])
        self._warm: _Worker | None = None
        self._spare: _Worker | None = None
        self._can_fork = posix.LINUX
        self._preload: list[str] = []

    def warm_up(self) -> None:
        """Starts the next worker, which imports pytest while other work goes on."""
        if self._can_fork and not self._warm:
            self._warm = self._start()
            self._warm.send({"serve": True})
            self._warm.send({"preload": self._preload})
        elif not self._can_fork:
            self._spare = self._spare or self._start()

    def preload(self, modules: list[str]) -> None:
        self._preload = modules
        if self._warm:
            self._warm.send({"preload": modules})

    def close(self) -> None:
        workers = [worker for worker in (self._warm, self._spare) if worker]
        self._warm = self._spare = None
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.end()

    def run(self, job: Job, timeout: float, progress: Progress, *, fresh: bool = False) -> Outcome:
        """A session counts as hung after `timeout` seconds without progress."""
        while self._can_fork and not (fresh or job.whole):
            self.warm_up()
            worker, self._warm = self._warm, None
            assert worker
            if outcome := self._session(worker, job, timeout, progress, warm=True):
                self._spare = self._spare or self._start()  # Any earlier, it would compete with the SDK's import.
                return outcome
            # It had imported the project, which would then never be imported again.
            self._can_fork, self._preload = bool(self._preload), []
        worker, self._spare = self._spare or self._start(), None
        if not job.whole:
            self._spare = self._start()
        outcome = self._session(worker, job, timeout, progress, warm=False)
        assert outcome
        return outcome

    def _start(self) -> _Worker:
        return _Worker(self._argv, self._cwd, self._env, self._launch)

    def _session(self, worker: _Worker, job: Job, timeout: float, progress: Progress, *, warm: bool) -> Outcome | None:
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="agentloop-") as folder, open(f"{folder}/log", "w+b") as log:
            listener = _Listener(worker, log.name, self._secrets)
            try:
                worker.send(dataclasses.asdict(dataclasses.replace(job, log=log.name)))
                trouble = listener.follow(timeout, progress)
                outcome = listener.outcome
                outcome.output = self._secrets.hide(process.bounded(log) or process.bounded(worker.log))
                if warm and not (trouble or listener.gone):
                    process.kill([child for child in process.descendants(worker.process) if child not in worker.own])
                    self._warm = worker
            finally:
                if self._warm is not worker:
                    worker.end()
        if warm and not listener.started:
            return None
        if outcome.status is None:
            self._blame(outcome, listener.running, trouble or _death(listener.code))
        outcome.seconds = time.monotonic() - began
        return outcome

    def _blame(self, outcome: Outcome, running: list[str], trouble: str) -> None:
        """Turns a session that never ended into a failure of the test that was running."""
        root, frames = Path(self._launch.root), []
        for name, line, function in reversed(_STACK_LINE.findall(outcome.output)):
            if Path(name).is_relative_to(root) and "site-packages" not in name:
                linecache.checkcache(name)
                source = self._secrets.hide(linecache.getline(name, int(line)).strip())
                frames.append(Frame(Path(name).relative_to(root).as_posix(), int(line), function, source))
        output = "" if frames or running else "..." + outcome.output[-1200:].partition("\n")[2]
        for test in running or ["(session)"]:
            outcome.cases[test] = "failed"
            outcome.failures.insert(0, Failure(test, "crash", "Crash", trouble, frames[-6:], output=output))


class _Listener:
    """Folds one session's messages into its outcome."""

    def __init__(self, worker: _Worker, log: str, secrets: Secrets) -> None:
        self._worker, self._log, self._secrets = worker, log, secrets
        self.outcome = Outcome()
        self.running: list[str] = []
        self.started = self.gone = False
        self.code = 0

    def follow(self, timeout: float, progress: Progress) -> str:
        """Returns why the session had to be stopped, if it had."""
        heard = looked = time.monotonic()
        patience = max(timeout, _LEAST_START_UP)
        while True:
            progress(f"{len(self.outcome.cases)} done" if self.outcome.cases else "")
            with contextlib.suppress(queue.Empty):
                message = self._worker.messages.get(timeout=0.05)
                if message["is"] == "exit":
                    self.code, self.gone = message["code"], "gone" in message
                    return ""
                heard = time.monotonic()
                patience = {"test": timeout, "collecting": timeout, "done": _SHUTDOWN}.get(message["is"], patience)
                self._hear(message)
            if time.monotonic() - heard > patience:
                self._dump_stacks()
                return f"Hung: no progress for {patience:g} seconds (test_timeout)."
            if time.monotonic() - looked > 0.5:
                looked = time.monotonic()
                sizes = [posix.captured_bytes(child.pid) for child in process.descendants(self._worker.process)]
                if max([os.path.getsize(self._log), *sizes]) > process.FLOOD:
                    self._dump_stacks()
                    return f"Stopped after printing more than {process.FLOOD >> 20} MB."

    def _hear(self, message: Message) -> None:
        outcome, hide = self.outcome, self._secrets.hide
        match message.pop("is"):
            case "ready":
                self._worker.own = process.descendants(self._worker.process)
                self._worker.send({})
            case "started":
                self.started = True
            case "test":
                self.running.append(hide(message["id"]))
            case "case":
                test = hide(message["id"])
                self.running = [other for other in self.running if other != test]
                if outcome.cases.get(test) != "failed":
                    outcome.cases[test] = message["result"]
            case "failure":
                message = self._secrets.hide_all(message)
                outcome.failures.append(Failure(**{**message, "frames": [Frame(**row) for row in message["frames"]]}))
                outcome.cases[message["test"]] = "failed"
            case "facts" | "done":
                for name, value in self._secrets.hide_all(message).items():
                    old = getattr(outcome, name)
                    merged = old + value if isinstance(old, list) else old | value if isinstance(old, dict) else value
                    setattr(outcome, name, merged)

    def _dump_stacks(self) -> None:
        if posix.DUMP_SIGNAL:
            for child in process.descendants(self._worker.process):
                with contextlib.suppress(psutil.Error):
                    if child not in self._worker.own and child.cmdline()[:1] == [sys.executable]:
                        child.send_signal(posix.DUMP_SIGNAL)
            time.sleep(0.1)


def _death(code: int) -> str:
    number = -code if code < 0 else code - 128
    if number in set(signal.Signals):
        return f"The test process was killed by {signal.Signals(number).name}."
    return f"The test process exited with code {code} before pytest had finished."
