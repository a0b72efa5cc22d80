"""Suites share databases and ports, so the test sessions of one checkout take turns, across runs too."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

_RECENTLY = 0.3


class Turns:
    def __init__(self, folder: Path) -> None:
        self._lock, self._sign = folder / "sessions.lock", folder / "sessions.wanted"

    @contextlib.contextmanager
    def take(self, progress: Callable[[str], None]) -> Iterator[None]:
        lock = filelock.FileLock(self._lock)
        while True:
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(timeout=0.05, poll_interval=0.01)
                break
            self._sign.touch()
            progress("waiting for another test session")
        try:
            yield
        finally:
            lock.release()

    def is_wanted(self) -> bool:
        """Whether someone is waiting."""
        with contextlib.suppress(FileNotFoundError):
            return time.time() - self._sign.stat().st_mtime < _RECENTLY
        return False
