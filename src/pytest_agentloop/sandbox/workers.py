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
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..worker.protocol import SESSION, Failure, Frame, Job, Launch, Outcome
from . import process, system
from .listener import Listener, Message

HUNG = "Hung"
_STACK_LINE = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_TEARDOWN_SECONDS = 10


@dataclass(frozen=True)
class Watch:
    """`gives_way` is asked often, with the share of tests that are done. If it says yes, the session is ended."""

    timeout: float
    progress: Callable[[str], None]
    gives_way: Callable[[float], bool] = lambda done: False


@dataclass(frozen=True)
class Start:
    """How to start a worker. `reword` makes its text fit to be shown."""

    argv: list[str]
    python: str
    env: Mapping[str, str]
    launch: Launch
    scratch: Path
    reword: Callable[[str], str]


class _Worker:
    def __init__(self, start: Start) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            start.argv,
            cwd=start.launch.cwd,
            env=start.env,
            stdin=pipe,
            stdout=pipe,
            stderr=self.log,
            start_new_session=True,
        )
        self.messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.own: list[psutil.Process] = []  # Those that stay between the jobs of a warm worker.
        self._python = start.python
        threading.Thread(target=self._listen, daemon=True).start()
        self.send(dataclasses.asdict(start.launch))

    def send(self, message: Message) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError, ValueError):  # Its death is reported by `_listen`.
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # Start-up code may print before the worker takes the pipe.
                    if isinstance(message := json.loads(line), dict) and "is" in message:
                        self.messages.put(message)
        self.messages.put({"is": "exit", "code": self.process.wait()})

    def of_this_job(self) -> list[psutil.Process]:
        return [child for child in process.descendants(self.process) if child not in self.own]

    def signal(self, number: int) -> None:
        """To each Python of the session."""
        for child in self.of_this_job():
            with contextlib.suppress(psutil.Error, ValueError):
                if child.cmdline()[:1] == [self._python]:
                    child.send_signal(number)

    def end(self) -> None:
        assert self.process.stdin
        process.end(self.process)
        self.log.close()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Workers:
    def __init__(self, start: Start) -> None:
        self._start = start
        self._warm: _Worker | None = None
        self._spare: _Worker | None = None
        self._busy: _Worker | None = None
        self._can_fork = system.LINUX  # macOS system libraries crash in a forked child.
        self._preload: list[str] = []

    def preload(self, modules: list[str]) -> None:
        self._preload = modules
        if self._warm:
            self._warm.send({"preload": modules})

    def close(self) -> None:
        workers = [worker for worker in (self._warm, self._spare, self._busy) if worker]
        self._warm = self._spare = None
        self._can_fork = system.LINUX  # Under other settings, pytest may start without the project.
        for worker in workers:
            process.stop(worker.process)
        for worker in workers:
            worker.process.wait()
            if worker is not self._busy:
                worker.end()

    def run(self, job: Job, watch: Watch) -> Outcome:
        job = dataclasses.replace(job, may_fork=system.LINUX)
        while self._can_fork and not (job.fresh or job.whole):
            worker, self._warm = self._warm or self._start_warm(), None
            if outcome := self._session(worker, job, watch, warm=True, may_decline=True):
                if not job.collect:  # Any earlier, it would compete with the SDK's import.
                    self._spare = self._spare or self._start_spare()
                return outcome
            # It had imported the project, which would then never be imported again.
            self._can_fork, self._preload = bool(self._preload), []
        spare, self._spare = self._spare, None if job.whole else self._start_spare()
        outcome = self._session(spare, job, watch, warm=False, may_decline=True) if spare else None
        outcome = outcome or self._session(_Worker(self._start), job, watch, warm=False, may_decline=False)
        assert outcome
        return outcome

    def _start_spare(self) -> _Worker:
        worker = _Worker(self._start)
        worker.send({"spare": True})
        return worker

    def _start_warm(self) -> _Worker:
        worker = _Worker(self._start)
        worker.send({"serve": True})
        worker.send({"preload": self._preload})
        return worker

    def _session(self, worker: _Worker, job: Job, watch: Watch, *, warm: bool, may_decline: bool) -> Outcome | None:
        """None if a worker that was started ahead of time could not take the job."""
        began, listener = time.monotonic(), Listener(job, watch.timeout, self._start.reword)
        self._busy, path = worker, self._start.scratch / f"log-{os.urandom(4).hex()}"
        try:
            with path.open("x+b") as log:
                worker.send(dataclasses.asdict(dataclasses.replace(job, log=str(path))))
                trouble = _follow(worker, listener, watch, log.fileno())
                printed = process.bounded(log) or process.bounded(worker.log)
            if warm and listener.outcome.status is not None and worker.process.poll() is None and not trouble.stopped:
                process.kill(worker.of_this_job())
                self._warm = worker
        finally:
            self._busy = None
            path.unlink(missing_ok=True)
            if self._warm is not worker:
                worker.end()
        if may_decline and not listener.started:
            return None
        outcome = listener.outcome
        if outcome.status is None:
            self._blame(outcome, listener.running, trouble, printed)
        outcome.output, outcome.seconds = self._start.reword(printed), time.monotonic() - began
        return outcome

    def _blame(self, outcome: Outcome, running: list[str], trouble: "_Trouble", printed: str) -> None:
        """Turns a session that never ended into a failure of the test that was running."""
        root, frames = Path(self._start.launch.root), []
        for name, line, function in reversed(_STACK_LINE.findall(printed)):
            file = Path(name)
            if file.resolve().is_relative_to(root) and file.is_relative_to(root):
                linecache.checkcache(name)
                source = self._start.reword(linecache.getline(name, int(line)).strip())
                frames.append(Frame(file.relative_to(root).as_posix(), int(line), function, source))
        output = "" if frames or running else "..." + self._start.reword(printed)[-1200:].partition("\n")[2]
        for test in running or [SESSION]:
            outcome.cases[test] = "failed"
            outcome.failures.insert(0, Failure(test, "crash", trouble.kind, trouble.text, frames[-6:], output=output))


@dataclass(frozen=True)
class _Trouble:
    """Why the session is over, should it not have finished."""

    text: str
    kind: str = "Crash"
    stopped: bool = True


def _follow(worker: _Worker, listener: Listener, watch: Watch, log: int) -> _Trouble:
    looked, interrupted = time.monotonic(), 0.0
    while True:
        watch.progress(f"{len(listener.outcome.cases)} done" if listener.outcome.cases else "")
        with contextlib.suppress(queue.Empty):
            message = worker.messages.get(timeout=0.05)
            if message["is"] == "exit":
                return _Trouble(_death(message["code"]), stopped=False)
            if message["is"] == "ready":
                worker.own = process.descendants(worker.process)
                worker.send({})
            listener.hear(message)
        now = time.monotonic()
        if listener.is_silent:
            _dump_stacks(worker)
            return _Trouble(f"Hung: no progress for {listener.patience:g} seconds (test_timeout).", HUNG)
        if interrupted and now - interrupted > _TEARDOWN_SECONDS:
            return _Trouble("Interrupted.")
        if now - looked < 0.1:
            continue
        looked = now
        if not interrupted and listener.started and watch.gives_way(listener.share_done):
            worker.signal(signal.SIGINT)  # As Ctrl-C does, it lets fixtures clean up.
            interrupted = now
        if _floods(worker, log, now):
            _dump_stacks(worker)
            return _Trouble(f"Stopped after printing more than {process.FLOOD >> 20} MB.")


def _floods(worker: _Worker, log: int, now: float) -> bool:
    is_time_to_ask = int(now * 10) % 5 == 0  # Listing processes is slow.
    captured = [system.captured_bytes(child.pid) for child in worker.of_this_job()] if is_time_to_ask else []
    return max([os.fstat(log).st_size, *captured]) > process.FLOOD


def _dump_stacks(worker: _Worker) -> None:
    if system.DUMP_SIGNAL:
        worker.signal(system.DUMP_SIGNAL)
        time.sleep(0.1)


def _death(code: int) -> str:
    number = -code if code < 0 else code - 128
    if number in set(signal.Signals):
        return f"The test process was killed by {signal.Signals(number).name}."
    return f"The test process exited with code {code} before pytest had finished."
