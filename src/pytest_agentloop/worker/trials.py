"""Inside a worker: tries altered code on tests that have just passed, while their costly fixtures still stand."""

import contextlib
import copy
import gc
import json
import os
import select
import signal
import time
import tokenize
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

import pytest

from .channel import Channel, fork
from .details import Project
from .protocol import Alteration, Job, Replacement, prefixes, replaced
from .selection import id_from_root
from .tracing import LOADED, Place, Tracer

_LEAST_PATIENCE = 0.3
_HUNG = "hung"


class Trials:
    def __init__(self, job: Job, project: Project, channel: Channel) -> None:
        self._job, self._project, self._channel = job, project, channel
        self._pending = dict(enumerate(Alteration(*each) for each in job.alterations))
        self._seconds_left = job.alteration_seconds
        self._failed: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._failed.add(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """As pytest's own, but it pauses after each module or class, before that is torn down."""
        group: list[pytest.Item] = []
        for index, item in enumerate(session.items):
            following = session.items[index + 1] if index + 1 < len(session.items) else None
            if self._is_chosen(item):
                group.append(item)
            if not group or (following and following.parent is item.parent):
                session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                continue
            _run(item)
            self._try_on([each for each in group if each.nodeid not in self._failed])
            with contextlib.suppress(Exception):  # Other sessions report errors in teardown.
                session._setupstate.teardown_exact(following)
            group = []
        return True

    def _is_chosen(self, item: pytest.Item) -> bool:
        test = id_from_root(item.nodeid, item.config, self._project.root)
        return not {*self._job.forced, *self._job.asked}.isdisjoint(prefixes(test))

    def _try_on(self, items: list[pytest.Item]) -> None:
        if not (items and self._pending):
            return
        began = time.monotonic()
        reach = self._apart(lambda: self._control(items), self._seconds_left)
        patience = _LEAST_PATIENCE + 2 * (time.monotonic() - began)
        deadline = began + self._seconds_left
        for number, alteration in list(self._pending.items()):
            result, test = "untried", ""
            if isinstance(reach, list):
                lines = {(path, line) for path, numbers in alteration.lines.items() for line in numbers}
                reaching = [item for item, ran in zip(items, reach, strict=True) if lines.intersection(map(tuple, ran))]
                if not reaching:
                    continue
                result, test = self._trial(alteration, reaching, patience, deadline)
            self._channel.send("facts", trials=[(number, result, test)])
            if result == "killed":
                del self._pending[number]
        self._seconds_left = deadline - time.monotonic()

    def _control(self, items: list[pytest.Item]) -> list[list[Place]] | None:
        """The lines that each test runs when it is run again. None if one then fails."""
        tracer, reach = Tracer(self._project, self._job.changed), []
        for item in items:
            with tracer.tracing() as reached:
                if self._first_failure([item]):
                    return None
            # A file that the test loads anew comes from the disk, and no alteration would reach it.
            reach.append([(path, line) for path, line in reached if (path, LOADED) not in reached])
        return reach

    def _trial(
        self, alteration: Alteration, items: list[pytest.Item], patience: float, deadline: float
    ) -> tuple[str, str]:
        def altered() -> str:
            with self._swapped(alteration):
                return self._first_failure(items)

        left = deadline - time.monotonic()
        answer = self._apart(altered, min(patience, left))
        if answer is None or (answer == _HUNG and left < patience):
            return "untried", ""
        if not answer:
            return "survived", ""
        return "killed", id_from_root(
            items[0].nodeid if answer == _HUNG else answer, items[0].config, self._project.root
        )

    def _first_failure(self, items: list[pytest.Item]) -> str:
        for item in items:
            _run(item)
            if item.nodeid in self._failed:
                return item.nodeid
        return ""

    def _apart(self, function: Callable[[], Any], seconds: float) -> Any:
        """Calls it in a fork if there can be one, and unseen by the session. None if it raised or had no time."""
        if seconds <= 0:
            return None
        if not self._job.may_fork:
            return self._quietly(function)
        reading, writing = os.pipe()
        if not (pid := fork()):
            try:
                with open(writing, "w") as stream:
                    json.dump(self._quietly(function), stream)
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as stream:
            answered = select.select([stream], [], [], seconds)[0]
            answer = json.loads(stream.read() or "null") if answered else _HUNG
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
        return answer

    def _quietly(self, function: Callable[[], Any]) -> Any:
        failed, self._channel.muted = set(self._failed), True
        try:
            return function()
        except Exception:
            return None
        finally:
            self._failed, self._channel.muted = failed, False

    @contextlib.contextmanager
    def _swapped(self, alteration: Alteration) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            swaps = [swap for path, spans in alteration.replacements.items() for swap in self._swaps(path, spans)]
            if not swaps:
                raise LookupError("no live function holds these lines")
            for function, code in swaps:
                undo.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = code
            yield

    def _swaps(self, path: str, spans: list[Replacement]) -> Iterator[tuple[FunctionType, CodeType]]:
        functions = [each for each in self._functions if self._project.relative(each.__code__.co_filename) == path]
        if not functions:
            return
        filename = functions[0].__code__.co_filename
        with tokenize.open(filename) as file:
            source = replaced(file.read(), map(tuple, spans))  # type: ignore[arg-type]
        altered = {_name(code): code for code in _inside(compile(source, filename, "exec", dont_inherit=True))}
        for function in functions:
            old = function.__code__
            last = max((line or 0 for _, _, line in old.co_lines()), default=0)
            if _name(old) in altered and any(old.co_firstlineno <= span[0] <= last for span in spans):
                yield function, altered[_name(old)]

    @cached_property
    def _functions(self) -> list[FunctionType]:
        found = (each for each in gc.get_objects() if type(each) is FunctionType)
        return [each for each in found if self._project.relative(each.__code__.co_filename) in self._project.changed]


def _run(item: pytest.Item) -> None:
    """A twin as the next item makes pytest tear down only the test's own fixtures."""
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=copy.copy(item))


def _name(code: CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno


def _inside(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inside(constant)
