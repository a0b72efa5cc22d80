"""The SDK runs in a second process, since importing it takes longer than all the rest of a run's start."""

import contextlib
import itertools
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any, Literal, cast

from .protocol import Reply, Request, Transient

GREETING = b"agentloop: ready\n"


@dataclass(frozen=True)
class Order:
    """One with no back end withdraws the order of the same number."""

    number: int
    backend: str = ""
    request: Request | None = None
    env: dict[str, str] = field(default_factory=dict)  # A workflow or a plugin may have set the key since the start.


@dataclass(frozen=True)
class News:
    number: int
    kind: Literal["progress", "result", "error"]
    value: Any


class _Connection:
    def __init__(self) -> None:
        command, pipe = [sys.executable, "-P", "-m", "pytest_agentloop.models.sdk_main"], subprocess.PIPE
        # In a session of its own, so that Ctrl-C is the supervisor's to handle.
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        self.waiting: dict[int, queue.SimpleQueue[News]] = {}
        self.is_lost = False
        threading.Thread(target=self._listen, args=[self.process.stdout], daemon=True).start()

    def send(self, order: Order) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError, ValueError):  # Its death is reported by `_listen`.
            self.process.stdin.write(pickle.dumps(order))
            self.process.stdin.flush()

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe, contextlib.suppress(Exception):  # The end of the pipe, or half a message.
            for line in pipe:  # Start-up code may print before the process takes the pipe.
                if line.endswith(GREETING):
                    break
            while news := pickle.load(pipe):
                if inbox := self.waiting.get(news.number):
                    inbox.put(news)
        self.is_lost = True

    def close(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class SdkProcess:
    """It starts when it is first needed, and again if it has died."""

    def __init__(self) -> None:
        self._connection: _Connection | None = None
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def start(self) -> None:
        self._connect()

    def _connect(self) -> _Connection:
        with self._lock:
            if self._connection and self._connection.is_lost:
                self.close()
            self._connection = self._connection or _Connection()
            return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def ask(self, backend: str, request: Request | None, progress: Callable[[str], None]) -> Reply | None:
        """Without a request, it only checks the credentials."""
        connection, number = self._connect(), next(self._numbers)
        inbox = connection.waiting[number] = queue.SimpleQueue()
        connection.send(Order(number, backend, request, dict(os.environ)))
        try:
            while not (connection.is_lost and inbox.empty()):
                try:
                    news = inbox.get(timeout=0.1)
                except queue.Empty:
                    news = News(number, "progress", "")
                if news.kind == "result":
                    return cast(Reply | None, news.value)
                if news.kind == "error":
                    raise news.value
                progress(news.value)
            raise Transient("the process that holds the SDK has ended")
        finally:
            del connection.waiting[number]
            connection.send(Order(number))
