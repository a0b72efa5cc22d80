"""Folds the messages of one pytest session into its outcome."""

import time
from collections.abc import Callable
from typing import Any

from ..kernel import values
from ..redaction import map_strings
from ..worker.protocol import Failure, Job, Outcome

Message = dict[str, Any]

_LEAST_START_UP = 30
_SHUTDOWN = 10


class Listener:
    def __init__(self, job: Job, timeout: float, reword: Callable[[str], str]) -> None:
        self._job, self._timeout, self._reword = job, timeout, reword
        self.outcome = Outcome()
        self.running: list[str] = []
        self.started = False
        self.patience = max(timeout, _LEAST_START_UP)
        self._heard = self._collected_at = time.monotonic()
        self._collected = 0

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self._heard > self.patience

    @property
    def share_done(self) -> float:
        return len(self.outcome.cases) / self._collected if self._collected else 0

    def hear(self, message: Message) -> None:
        outcome, self._heard = self.outcome, time.monotonic()
        match message.pop("is"):
            case "started":
                self.started = True
            case "collecting":
                self.patience = max(self._timeout, _LEAST_START_UP)
            case "collected":
                self._collected, self._collected_at = message["count"], self._heard
            case "test":
                self.running.append(self._reword(message["id"]))
                self.patience = self._timeout
            case "calling":
                self.patience = min(self._job.patience, self._timeout)
            case "case":
                test = self._reword(message["id"])
                self.running = [other for other in self.running if other != test]
                self.patience = self._timeout + self._job.alteration_seconds
                if outcome.cases.get(test) != "failed":
                    outcome.cases[test] = message["result"]
            case "failure":
                failure = values.load(Failure, map_strings(self._reword, message))
                outcome.failures.append(failure)
                outcome.cases[failure.test] = "failed"
            case "facts":
                self._add(message)
            case "done":
                self.patience, outcome.test_seconds = _SHUTDOWN, self._heard - self._collected_at
                outcome.status, outcome.vetoed, outcome.strays = message["status"], message["vetoed"], message["strays"]

    def _add(self, message: Message) -> None:
        facts = values.load(Outcome, map_strings(self._reword, message))
        for name in message:
            known = getattr(self.outcome, name)
            if isinstance(known, list):
                known += getattr(facts, name)
            else:
                known |= getattr(facts, name)
