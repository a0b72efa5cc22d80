"""Inside a worker: which lines the tests run."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from functools import cache
from types import CodeType, FrameType
from typing import Any

import pytest

from .channel import Channel
from .details import Project
from .protocol import Job, function_of

EVENTS_A_TEST = 300_000
LOADED = 0  # In place of a line: the test ran this file from its top.
_SECONDS_A_FUNCTION = 0.5
_THEN_EVERY = 10

Place = tuple[str, int]


class Sample:
    """Picks the cases worth slowing down: all of a function's until they have taken a while, then a few."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._passed_over = Counter[str]()

    @contextlib.contextmanager
    def takes(self, item: pytest.Item) -> Iterator[bool]:
        function, began = function_of(item.nodeid), time.process_time()
        spent = self._seconds.get(function, 0)
        if spent > _SECONDS_A_FUNCTION:
            self._passed_over[function] += 1
        try:
            yield self._passed_over[function] % _THEN_EVERY == 0
        finally:
            self._seconds[function] = spent + time.process_time() - began


class Tracer:
    def __init__(self, project: Project, lines: Mapping[str, list[int]]) -> None:
        self._project, self._lines = project, {path: set(numbers) for path, numbers in lines.items()}
        self._is_wanted = cache(self._has_lines)

    def _has_lines(self, path: str, code: CodeType) -> bool:
        return not self._lines.get(path, set()).isdisjoint(line for _, _, line in code.co_lines())

    @contextlib.contextmanager
    def tracing(self) -> Iterator[set[Place]]:
        reached: set[Place] = set()
        events = 0

        def trace(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal events
            events += 1
            if events > EVENTS_A_TEST:
                sys.settrace(None)
            filename = frame.f_code.co_filename
            if not (path := self._project.relative(filename)):
                return None
            if frame.f_code.co_name == "<module>":
                reached.add((path, LOADED))
            if not self._is_wanted(path, frame.f_code):
                return None
            if event == "line":
                reached.add((path, frame.f_lineno))
            return trace

        threading.settrace(trace)
        sys.settrace(trace)
        try:
            yield reached
        finally:
            sys.settrace(None)
            threading.settrace(None)


class LineReport:
    def __init__(self, job: Job, project: Project, channel: Channel) -> None:
        self._tracer, self._channel, self._sample = Tracer(project, job.traced), channel, Sample()
        self._reached: set[Place] = set()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._sample.takes(item) as taken:
            if self._channel.muted or not taken:
                return (yield)
            with self._tracer.tracing() as reached:
                result = yield
        self._reached |= reached
        return result

    def pytest_sessionfinish(self) -> None:
        lines: dict[str, list[int]] = {}
        for path, line in sorted(self._reached):
            lines.setdefault(path, []).append(line)
        self._channel.send("facts", lines=lines)
