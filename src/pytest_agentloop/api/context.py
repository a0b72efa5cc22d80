"""What the parts of a run share: the engine, and the state of the current branch."""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..events import Patch, Resumed
from ..judge.findings import Goal
from ..kernel.journal import of_kind
from ..project.lines import Conflict
from ..project.store import Tree, diff_of
from . import state
from .engine import Engine
from .state import State


@dataclass
class _Cell:
    state: State


class Context:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.steps, self.store, self.judge = engine, engine.steps, engine.store, engine.judge
        self.sandboxes, self.setup = engine.sandboxes, engine.sandboxes.setup
        self.settings, self.secrets, self.repository = self.setup.settings, self.setup.secrets, self.setup.repository
        self.home = self.setup.home.relative_to(self.repository.root).as_posix()
        events = self.steps.journal.events
        self._cell = ContextVar("cell", default=_Cell(state.first(events, self.store)))  # noqa: B039 - one for each run
        # After a failure, the person may have mended something in their files.
        self.looks_again = threading.Event()
        if any(resumed.retest for resumed in of_kind(Resumed, events)[-1:]):
            self.looks_again.set()

    @property
    def state(self) -> State:
        return self._cell.get().state

    @property
    def base(self) -> Tree:
        return self.store.tree(self.state.origin.tree)

    @property
    def head(self) -> Tree:
        return self.store.tree(self.state.head)

    @property
    def goal(self) -> Goal:
        """With the run's options, which may differ from one resume to the next."""
        options = self.engine.options
        return dataclasses.replace(
            self.state.goal,
            excuse=bool(options.get("allow-existing-failures")),
            waived=options.get("waive", []),
            allowed=options.get("allow-test-changes", []),
        )

    def update(self, **fields: Any) -> None:
        self._cell.get().state = dataclasses.replace(self.state, **fields)

    def update_goal(self, **fields: Any) -> None:
        self.update(goal=dataclasses.replace(self.state.goal, **fields))

    def extend_goal(self, **lists: Iterable[str]) -> None:
        self.update_goal(**{name: sorted({*getattr(self.state.goal, name), *more}) for name, more in lists.items()})

    def move_to(self, head: str, *, granted: Iterable[str] = (), vouched: Iterable[str] = ()) -> None:
        """`granted` files were written by someone who may write tests, and `vouched` ones need nobody's approval."""
        self.update(head=head)
        goal, trusted = self.state.goal, {path: self.head.entries.get(path) for path in vouched}
        allowed = {path: self.head.entries.get(path) for path in granted}
        self.update_goal(granted=goal.granted | allowed | trusted, vouched=goal.vouched | trusted)

    def diff(self, patch: Patch) -> str:
        return self.secrets.hide(diff_of(self.store, patch))

    def parallel(self, functions: Sequence[Callable[[], Any]], limit: int) -> list[Any]:
        """Each branch works on its own copy of the state, and the copies are joined in order."""
        parent, raised = self.state, dict[int, State]()

        def branch(index: int, function: Callable[[], Any]) -> tuple[Any, State]:
            self._cell.set(_Cell(dataclasses.replace(parent, branch=f"{parent.branch}.{index}")))
            try:
                return function(), self.state
            except BaseException as error:
                raised[id(error)] = self.state
                raise

        try:
            ends = self.steps.parallel([partial(branch, *pair) for pair in enumerate(functions)], limit)
        except BaseException as error:
            self._cell.get().state = dataclasses.replace(raised.get(id(error), parent), branch=parent.branch)
            raise
        results, clashing = [result for result, _ in ends], []
        for index, (_, end) in enumerate(ends):
            try:
                self._cell.get().state = state.join(parent, self.state, end, self.store)
            except Conflict:
                clashing.append(index)
        for index in clashing:  # Its edits clash with another's, so it runs again on top of them.
            results[index] = functions[index]()
        return results
