"""A worker's line to the supervisor."""

import faulthandler
import json
import os
import signal
import warnings
from collections.abc import Callable
from typing import Any

Send = Callable[..., None]


class Channel:
    """Takes over stdin and stdout, so that tests can neither read the jobs nor print into the reports."""

    def __init__(self) -> None:
        self._jobs, self._reports, self.pid = open(os.dup(0), "rb"), os.dup(1), os.getpid()  # noqa: SIM115
        self.muted = False  # While altered code is tried.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> dict[str, Any]:
        if not (line := self._jobs.readline()):
            os._exit(0)
        return dict(json.loads(line))

    def send(self, kind: str, /, **data: Any) -> None:
        if os.getpid() == self.pid and not self.muted:  # A test's own forks must not speak for the session.
            rest = json.dumps({"is": kind, **data}).encode() + b"\n"
            while rest:
                rest = rest[os.write(self._reports, rest) :]


def fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Numeric libraries start threads, and restart them after a fork.
        return os.fork()


def dump_stack_on_signal() -> None:
    if hasattr(signal, "SIGUSR2"):
        faulthandler.register(signal.SIGUSR2, os.dup(2))
