"""Steps, gates and parallel branches: a function run again gets its finished steps back from the journal."""

import contextlib
import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import TELL, Rejected, Stopped, UsageError
from ..events import Doing, Effect, Event, Gate, Notice, Resumed, Shown, Started, Step, Told
from . import values
from .journal import Journal, of_kind

T = TypeVar("T")


class _Abandoned(BaseException):
    """A sibling branch failed."""


@dataclass
class _Branch:
    key: str
    failures: tuple[threading.Event, ...] = ()
    in_step: bool = False


def answer(journal: Journal, gate: Gate, *, approved: bool) -> None:
    """Records a gate's answer. A no is asked again if the run is resumed."""
    if approved:
        journal.append(Step(key=gate.key, name="gate", result=True, line=f"approved: {gate.question}"))
    else:
        journal.append(
            Step(key=gate.key, name="gate", result=False, line=f"rejected: {gate.question}", effect="observes")
        )


class Steps:
    """A step's key covers its name, its inputs and the steps before it on its branch."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._results = _recorded(journal.events)
        self._carried = _still_carried(journal.events)
        # After an addition to the spec no earlier step counts, so approvals too are asked for again.
        first = _Branch(_digest(len(of_kind(Told, journal.events))))
        self._branch = ContextVar("branch", default=first)
        self._soon: Stopped | None = None
        self.halted: Stopped | None = None

    def stop(self, why: Stopped, *, now: bool) -> None:
        """Ends the run before its next step or, with `now`, at the next `check`."""
        self._soon = why
        if now:
            self.halted = why

    def check(self) -> None:
        """For long work to call often."""
        if self.halted:
            raise self.halted

    def proceed(self) -> None:
        """For a step to call before it begins something that costs."""
        if self._soon:
            raise self._soon
        if any(failure.is_set() for failure in self._branch.get().failures):
            raise _Abandoned

    def step(
        self,
        name: str,
        inputs: object,
        action: Callable[[], T],
        kind: Any,
        *,
        show: Callable[[T], Shown] = lambda result: Shown(),
        effect: Callable[[T], Effect] = lambda result: None,
    ) -> T:
        branch = self._advance(name, values.dump(inputs))
        if branch.key not in self._results:
            self.proceed()
            began, branch.in_step = time.monotonic(), True
            try:
                result = action()
            finally:
                branch.in_step = False
            seconds = round(time.monotonic() - began, 3)
            event = Step(
                key=branch.key, name=name, result=result, effect=effect(result), seconds=seconds, **vars(show(result))
            )
            self._results[branch.key] = self.journal.append(event).result
        return values.load(kind, self._results[branch.key])  # type: ignore[no-any-return]

    def gate(self, question: str, detail: str = "", *, approved: bool = False, recheck: bool = False) -> None:
        """Returns once a person has said yes to exactly this question and detail."""
        key = self._advance("gate", [question, detail]).key
        if key not in self._results:
            self.proceed()
            gate = Gate(key, question, detail, recheck)
            if not (approved or self.carried(f"gate:{question}")):
                raise Stopped("waiting", question, gate)
            answer(self.journal, gate, approved=True)
            self._results[key] = True
        if not self._results[key]:
            raise Rejected(f"Rejected: {question}", then=TELL)

    def carried(self, name: str) -> list[Any]:
        """The next result of this name that a migrated run had recorded, as a list of one, or an empty list."""
        if not self._carried.get(name):
            return []
        self.journal.append(Notice(took=name))
        return [self._carried[name].pop(0)]

    def parallel(self, functions: Sequence[Callable[[], T]], limit: int) -> list[T]:
        """Runs each function as a branch, at most `limit` of them at a time."""
        parent = self._advance("parallel", None)
        failure, slots = threading.Event(), threading.Semaphore(limit)
        branches = [_Branch(_digest(parent.key, index), (*parent.failures, failure)) for index in range(len(functions))]
        results: dict[int, T] = {}
        errors: dict[int, BaseException] = {}

        def work(index: int) -> None:
            self._branch.set(branches[index])
            try:
                results[index] = functions[index]()
            except BaseException as error:
                errors[index] = error
                if not _waits(error):
                    failure.set()
            finally:
                slots.release()

        threads = [threading.Thread(target=work, args=(index,), daemon=True) for index in range(len(functions))]
        for thread in threads:
            slots.acquire()
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise min((errors[index] for index in sorted(errors)), key=_urgency)
        parent.key = _digest(parent.key, [branch.key for branch in branches])
        return [results[index] for index in range(len(functions))]

    @contextlib.contextmanager
    def doing(self, what: str) -> Iterator[Callable[[str], None]]:
        """Shows listeners that something is under way. Call the result with news of its progress."""
        thread, told = threading.get_ident(), 0.0

        def progress(news: str) -> None:
            nonlocal told
            self.check()
            if news and time.monotonic() - told > 0.2:
                told = time.monotonic()
                self.journal.announce(Doing(thread=thread, what=f"{what} ({news})"))

        self.journal.announce(Doing(thread=thread, what=what))
        try:
            yield progress
        finally:
            self.journal.announce(Doing(thread=thread, what=""))

    def _advance(self, name: str, inputs: object) -> _Branch:
        branch = self._branch.get()
        if branch.in_step:
            raise UsageError(f"The step {name!r} was started inside another step. Call it from the workflow itself.")
        branch.key = _digest(branch.key, name, inputs)
        return branch


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def _recorded(events: list[Event]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    observed: list[str] = []
    for event in events:
        if isinstance(event, Step):
            results[event.key] = event.result
            if event.effect == "writes":
                observed.clear()
            elif event.effect == "observes":
                observed.append(event.key)
        elif isinstance(event, Resumed) and event.retest:
            for key in observed:
                results.pop(key, None)
    return results


def _still_carried(events: list[Event]) -> dict[str, list[Any]]:
    if of_kind(Told, events):
        return {}
    left = {name: list(results) for start in of_kind(Started, events) for name, results in start.carried.items()}
    for notice in of_kind(Notice, events):
        if notice.took:
            left[notice.took].pop(0)
    return left


def _waits(error: BaseException) -> bool:
    return isinstance(error, Stopped) and error.gate is not None


def _urgency(error: BaseException) -> int:
    """A branch's own error comes before a wait at a gate, and both before their echoes in other branches."""
    if isinstance(error, _Abandoned):
        return 2
    return 1 if _waits(error) else 0
