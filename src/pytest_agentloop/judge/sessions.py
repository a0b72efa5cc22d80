"""Runs each pytest session once, and uses the time in which agents think for sessions that will be needed."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..project.store import Tree
from ..sandbox.pool import Sandboxes
from ..text import digest
from ..worker.protocol import Job, Outcome

_REMEMBERED = 40
_REMEMBERED_CASES = 120_000
_IDLE_SECONDS = 3


@dataclass(frozen=True)
class _Ahead:
    key: str
    likely_tree: str
    dropped: threading.Event
    thread: threading.Thread


class Sessions:
    def __init__(self, sandboxes: Sandboxes) -> None:
        self.sandboxes = sandboxes
        self._outcomes: dict[str, Outcome] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._ahead: _Ahead | None = None

    def run(self, tree: Tree, job: Job, what: str) -> Outcome:
        key = digest(tree.id, job)
        if job.whole and self._ahead and self._ahead.key != key:
            self._ahead.dropped.set()
        with self._locks.setdefault(key, threading.Lock()):
            return self._outcomes.get(key) or self._remember(key, self.sandboxes.pytest(tree, job, what))

    def known(self, tree: Tree, job: Job) -> Outcome | None:
        return self._outcomes.get(digest(tree.id, job))

    def expect(self, tree: Tree) -> None:
        """A final run that was started for another tree will not be needed."""
        if self._ahead and self._ahead.likely_tree not in ("", tree.id):
            self._ahead.dropped.set()

    def forget_failures(self) -> None:
        self._outcomes = {key: outcome for key, outcome in self._outcomes.items() if outcome.status in (0, 5)}

    def forget(self) -> None:
        """After the environment has changed."""
        self.drop_ahead()
        self._outcomes.clear()

    def run_ahead(
        self, tree: Tree, job: Job, what: str, *, likely: bool, then: Callable[[Outcome], None] = lambda outcome: None
    ) -> None:
        """Starts a session in the background. It gives way to others, unless it is `likely` needed and half done."""
        key, dropped = digest(tree.id, job), threading.Event()

        def gives_way(done: float) -> bool:
            return dropped.is_set() or (self.sandboxes.is_wanted() and not (likely and done > 0.5))

        def work() -> None:
            wait = not likely
            with contextlib.suppress(BaseException):  # Whoever needs this session meets the same error.
                while key not in self._outcomes and (not wait or self._becomes_idle(dropped)):
                    then(self._try(key, tree, job, what, gives_way))
                    wait = True
                    if not likely:
                        return

        self.drop_ahead()
        self._ahead = _Ahead(key, tree.id if likely else "", dropped, threading.Thread(target=work, daemon=True))
        self._ahead.thread.start()

    def drop_ahead(self) -> None:
        if self._ahead:
            self._ahead.dropped.set()

    def _becomes_idle(self, dropped: threading.Event) -> bool:
        began = time.monotonic()
        while time.monotonic() - max(began, self.sandboxes.last_used) < _IDLE_SECONDS:
            if dropped.wait(0.1):
                return False
        return not dropped.is_set()

    def _try(self, key: str, tree: Tree, job: Job, what: str, gives_way: Callable[[float], bool]) -> Outcome:
        gave_way = threading.Event()

        def asked(done: float) -> bool:
            if gives_way(done):
                gave_way.set()
            return gave_way.is_set()

        with self._locks.setdefault(key, threading.Lock()):
            outcome = self._outcomes.get(key) or self.sandboxes.pytest(tree, job, what, asked)
            return outcome if gave_way.is_set() else self._remember(key, outcome)

    def _remember(self, key: str, outcome: Outcome) -> Outcome:
        kept, room = {key: outcome}, _REMEMBERED_CASES - len(outcome.cases)
        for other, earlier in list(self._outcomes.items())[: _REMEMBERED - 1]:  # The latest come first.
            if len(earlier.cases) <= room:
                kept[other] = earlier
                room -= len(earlier.cases)
        self._outcomes = kept
        return outcome
