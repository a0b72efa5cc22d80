"""Steps, gates and parallel branches: a function run again gets its finished steps back from the journal."""

import contextlib
import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from ..errors import Rejected, Stopped, UsageError
from . import values
from .journal import Event, Journal

T = TypeVar("T")

# When a failed run resumes, what it observed after its last write is observed again.
Effect = Literal["observes", "writes"] | None


class _Abandoned(BaseException):
    """A sibling branch failed."""


@dataclass
class _Branch:
    key: str
    memory: dict[str, Any] = field(default_factory=dict)
    failures: tuple[threading.Event, ...] = ()
    slots: threading.Semaphore | None = None
    has_slot: bool = False
    replaying: bool = True
    in_step: bool = False


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def _recorded(events: list[Event]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    observed: list[str] = []
    for event in events:
        if event["kind"] == "step":
            results[event["key"]] = event["result"]
            if event.get("effect") == "writes":
                observed.clear()
            elif event.get("effect") == "observes":
                observed.append(event["key"])
        elif event["kind"] == "resumed" and event.get("retest"):
            for key in observed:
                results.pop(key, None)
    return results


def answer(journal: Journal, gate: dict[str, Any], *, approved: bool) -> None:
    """Records a gate's answer. A no is asked again if the run is resumed."""
    line = f"{'approved' if approved else 'rejected'}: {gate['question']}"
    effect = None if approved else "observes"
    journal.append("step", key=gate["key"], name="gate", line=line, effect=effect, result=approved)


class Steps:
    """A step's key covers its name, its inputs and the steps before it on its branch."""

    def __init__(
        self,
        journal: Journal,
        before_live: Callable[[], None] = lambda: None,
        ask: Callable[[str, str], bool | None] = lambda question, detail: None,
    ) -> None:
        self.journal, self._before_live, self._ask = journal, before_live, ask
        self.recall()
        self._branch = ContextVar("branch", default=_Branch(""))  # noqa: B039 - one for each instance
        self._replaying = 1
        self._caught_up = threading.Condition()
        self._once, self._asking = threading.RLock(), threading.Lock()
        self._soon: Stopped | None = None
        self.halted: Stopped | None = None

    def recall(self) -> None:
        """Reads what the journal holds. Call it before the workflow starts."""
        self._results = _recorded(self.journal.events)
        self._resumed = bool(self._results)

    @property
    def memory(self) -> dict[str, Any]:
        """State of the current branch. A branch starts with a copy, and its changes return at the join."""
        return self._branch.get().memory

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
        kind: type[T],
        *,
        describe: Callable[[T], str] = lambda result: "",
        effect: Effect = None,
    ) -> T:
        branch = self._advance(name, values.dump(inputs))
        if branch.key not in self._results:
            self._go_live(branch)
            branch.in_step = True
            try:
                self._record(branch.key, name, action, describe, effect)
            finally:
                branch.in_step = False
        return values.load(kind, self._results[branch.key])

    def once(self, name: str, action: Callable[[], T], kind: type[T], describe: Callable[[T], str]) -> T:
        """A fact about the whole run, found by whichever branch needs it first."""
        key = _digest(name)
        if key not in self._results:
            self._go_live(self._branch.get())
            with self._once:
                if key not in self._results:
                    self._record(key, name, action, describe, None)
        return values.load(kind, self._results[key])

    def gate(self, question: str, detail: str = "", *, approved: bool = False) -> None:
        """Returns once a person has said yes to exactly this question and detail."""
        branch = self._advance("gate", [question, detail])
        if branch.key not in self._results:
            self._go_live(branch)
            gate = {"key": branch.key, "question": question, "detail": detail}
            with self._asking:
                said = approved or self._ask(question, detail)
            if said is None:
                raise Stopped("waiting", question, gate)
            answer(self.journal, gate, approved=said)
            self._results[branch.key] = said
        if not self._results[branch.key]:
            raise Rejected(f"Rejected: {question}")

    def parallel(self, functions: Sequence[Callable[[], T]], limit: int) -> list[T]:
        """Runs each function as a branch, at most `limit` of them live at a time."""
        parent = self._advance("parallel", None)
        failure, slots = threading.Event(), threading.Semaphore(limit)
        branches = [
            _Branch(_digest(parent.key, index), dict(parent.memory), (*parent.failures, failure), slots)
            for index in range(len(functions))
        ]
        results: dict[int, T] = {}
        errors: dict[int, BaseException] = {}
        unfinished = set(range(len(branches)))

        def work(index: int, branch: _Branch) -> None:
            self._branch.set(branch)
            try:
                results[index] = functions[index]()
            except BaseException as error:
                errors[index] = error
                if not (isinstance(error, Stopped) and error.gate):
                    failure.set()
            finally:
                with self._caught_up:
                    unfinished.remove(index)
                    if not unfinished and branch.replaying:
                        self._set_replaying(parent, True)  # The parent's later steps may be recorded too.
                    self._set_replaying(branch, False)
                if branch.has_slot:
                    slots.release()

        threads = [threading.Thread(target=work, args=pair, daemon=True) for pair in enumerate(branches)]
        with self._caught_up:
            self._replaying += len(branches)
            if branches:
                self._set_replaying(parent, False)
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise min((errors[index] for index in sorted(errors)), key=_urgency)
        start = dict(parent.memory)
        for branch in branches:
            parent.memory.update({name: value for name, value in branch.memory.items() if start.get(name) is not value})
        parent.key = _digest([parent.key, *(branch.key for branch in branches)])
        return [results[index] for index in range(len(branches))]

    @contextlib.contextmanager
    def doing(self, what: str) -> Iterator[Callable[[str], None]]:
        """Shows listeners that something is under way. Call the result with news of its progress."""
        token, told = threading.get_ident(), 0.0

        def progress(news: str) -> None:
            nonlocal told
            self.check()
            if news and time.monotonic() - told > 0.2:
                told = time.monotonic()
                self.journal.announce("doing", branch=token, what=f"{what} ({news})")

        self.journal.announce("doing", branch=token, what=what)
        try:
            yield progress
        finally:
            self.journal.announce("doing", branch=token, what="")

    def _advance(self, name: str, inputs: object) -> _Branch:
        branch = self._branch.get()
        if branch.in_step:
            raise UsageError(f"The step {name!r} was started inside another step. Call it from the workflow itself.")
        branch.key = _digest(branch.key, name, inputs)
        return branch

    def _record(
        self, key: str, name: str, action: Callable[[], Any], describe: Callable[[Any], str], effect: Effect
    ) -> None:
        began = time.monotonic()
        result = action()
        seconds = round(time.monotonic() - began, 3)
        event = self.journal.append(
            "step",
            key=key,
            name=name,
            line=describe(result),
            effect=effect,
            seconds=seconds,
            result=values.dump(result),
        )
        self._results[key] = event["result"]

    def _go_live(self, branch: _Branch) -> None:
        with self._caught_up:
            self._set_replaying(branch, False)
            # Live work must see the effects of every recorded step, on the other branches too.
            self._caught_up.wait_for(lambda: not (self._resumed and self._replaying))
        if branch.slots and not branch.has_slot:
            branch.has_slot = branch.slots.acquire()
        self.proceed()
        self._before_live()

    def _set_replaying(self, branch: _Branch, replaying: bool) -> None:
        self._replaying += replaying - branch.replaying
        branch.replaying = replaying
        if not self._replaying:
            self._caught_up.notify_all()


def _urgency(error: BaseException) -> int:
    """A branch's own error comes before a wait at a gate, and both before their echoes in other branches."""
    return 2 if isinstance(error, _Abandoned) else int(isinstance(error, Stopped) and error.gate is not None)
