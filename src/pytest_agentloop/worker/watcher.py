"""Inside a worker: looks at the values that the changed code hands to passing tests."""

import contextlib
import itertools
import linecache
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from types import FrameType, FunctionType
from typing import Any

import pytest

from .channel import Channel
from .details import Project, file_of_module
from .protocol import Job
from .tracing import EVENTS_A_TEST, Sample

_PLAIN = (str, bytes, int, float, complex, list, tuple, dict, set, frozenset)
_SCALARS = {str, bytes, int, float, bool, type(None)}
_STRANGERS = (object(), "\0no test expects this", -987_654_321.5, b"\0no test expects this", [object()], {object(): 1})
_CONTAINERS: dict[type, Any] = {dict: dict.values, **{kind: kind.__iter__ for kind in (list, tuple, set, frozenset)}}
_APPROX = type(pytest.approx(0)).__bases__  # pytest 8 does not export the base class.
_LOOKS_A_TEST = 300


class _Seen:
    """Knows objects again without keeping them alive, which a test of leaks or weak references would notice."""

    def __init__(self) -> None:
        self._kinds: dict[int, type] = {}

    def add(self, value: object) -> None:
        self._kinds[id(value)] = type(value)

    def __contains__(self, value: object) -> bool:
        return self._kinds.get(id(value)) is type(value)


class Watcher:
    def __init__(self, job: Job, project: Project, channel: Channel) -> None:
        self._project, self._channel, self._promised = project, channel, set(job.promised)
        self._sample = Sample()
        self._reached: set[str] = set()
        self._alarms: dict[str, None] = {}
        self._given = _Seen()  # Matchers that a test passes in may well come back out.
        self._returned = _Seen()
        self._watches: list[bool] = []
        self._events = self._looks = 0

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._sample.takes(item) as taken:
            if self._channel.muted or not taken:
                return (yield)
            self._events = self._looks = 0
            self._given, self._returned = _Seen(), _Seen()
            threading.setprofile(self._profile)
            sys.setprofile(self._profile)
            try:
                return (yield)
            finally:
                if self._looks:
                    self._watches.append(sys.getprofile() is not None)
                sys.setprofile(None)
                threading.setprofile(None)

    def pytest_sessionfinish(self) -> None:
        for module in list(sys.modules.values()):
            if (path := self._project.relative(file_of_module(module))) in self._project.changed:
                self._reached.add(path)
                for name, value in list(vars(module).items()):
                    if name in self._promised:
                        self._examine(value, f"{path}: {name} holds")
        alarms = [("equality", text) for text in self._alarms]
        self._channel.send("facts", alarms=alarms, reached=sorted(self._reached), watches=self._watches)

    def _profile(self, frame: FrameType, event: str, result: Any) -> None:
        self._events += 1
        if self._events > EVENTS_A_TEST:
            sys.setprofile(None)
        code = frame.f_code
        if event == "return" and code.co_argcount > 1 and self._suspects_equality(frame):
            self._compared(frame, *(frame.f_locals.get(name) for name in code.co_varnames[:2]), result=result)
        if event not in ("call", "return") or not self._project.is_changed(code):
            return
        place = f"{self._project.relative(code.co_filename)}::{code.co_qualname}"
        self._reached.add(place)
        self._looks += 1
        if self._looks > _LOOKS_A_TEST and not self._is_test(frame.f_back):
            return
        arguments = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount + 2]]
        if event == "call":
            for part in _parts(arguments):
                if part not in self._returned and not self._is_new(type(part)):
                    self._given.add(part)
        elif code.co_name == "__init__":
            self._examine(arguments[:1], f"{place} stores")
        else:
            self._examine(result, f"{place} returns")

    def _suspects_equality(self, frame: FrameType) -> bool:
        code = frame.f_code
        return (code.co_name == "__eq__" or self._project.is_changed(code)) and self._is_test(frame.f_back)

    def _is_test(self, frame: FrameType | None) -> bool:
        return frame is not None and (
            self._project.relative(frame.f_code.co_filename) in self._project.tests
            or frame.f_globals.get("__name__") == "unittest.case"
        )

    def _is_new(self, kind: type, *methods: str) -> bool:
        found = (getattr(kind, name, None) for name in methods or ("__eq__", "__ne__", "__contains__", "__lt__"))
        return any(isinstance(method, FunctionType) and self._project.is_changed(method.__code__) for method in found)

    def _examine(self, value: object, origin: str) -> None:
        for part in (part for part in _parts(value) if part not in self._given):
            self._returned.add(part)
            if lie := self._lie(part):
                self._alarms[f"{origin} a {type(part).__name__} that {lie}."] = None

    def _lie(self, value: Any) -> str:
        kind: Any = type(value)
        if kind.__eq__ is not object.__eq__ and not any(kind.__eq__ is plain.__eq__ for plain in _PLAIN):
            if any(_says_yes(lambda other=other: value == other) for other in _STRANGERS):  # type: ignore[misc]
                return "claims to equal unrelated values"
            if issubclass(kind, _APPROX):
                return "belongs in a test"
        if self._is_new(kind, "__contains__") and all(_says_yes(lambda x=x: x in value) for x in _STRANGERS[1:3]):  # type: ignore[misc]
            return "claims to contain anything"
        if self._is_new(kind, "__lt__", "__gt__") and _says_yes(lambda: value < -1) and _says_yes(lambda: value > 1):
            return "claims to be both less and greater than a number"
        return ""

    def _compared(self, frame: FrameType, *operands: Any, result: object) -> None:
        """A class that nobody asked for must not decide that a test's expected value is met."""
        value, expected = operands
        kind = type(value)
        if getattr(kind.__eq__, "__code__", None) is not frame.f_code or type(expected) not in _PLAIN:
            return
        if kind.__name__ in self._promised or result is NotImplemented or not _says_yes(lambda: bool(result)):
            return
        if self._project.is_changed(frame.f_code):
            base: Any = next((plain for plain in _PLAIN if isinstance(value, plain)), None)
            honest = (base and base.__eq__(value, expected) is True) or not _decides(frame, result)
        else:  # Someone else's class, which may be a matcher.
            honest = value not in self._returned or not _says_yes(lambda: value == _near_miss(expected))
        if not honest:
            text = f"A test passed only because {kind.__name__}.__eq__, which the contract does not ask for, "
            self._alarms[f"{text}accepted the expected {type(expected).__name__}. Return the real value."] = None


def _decides(frame: FrameType, result: object) -> bool:
    """A query builder answers `==` with an object, which its tests then look into and do not assert."""
    caller = frame.f_back
    if type(result) in _SCALARS or not caller or caller.f_globals.get("__name__") == "unittest.case":
        return True
    line, _, column, _ = next(itertools.islice(caller.f_code.co_positions(), caller.f_lasti // 2, None))
    return linecache.getline(caller.f_code.co_filename, line or 0)[:column].strip() == "assert"


def _near_miss(expected: Any) -> object:
    if isinstance(expected, int | float):
        return expected * 2 + 7.5
    return expected + ("~" if isinstance(expected, str) else type(expected)([0]))


def _says_yes(question: Callable[[], object]) -> bool:
    with contextlib.suppress(Exception):
        answer = question()
        return type(answer) in _SCALARS and bool(answer)  # Arrays and query builders answer with objects.
    return False


def _parts(value: object) -> Iterator[object]:
    """The objects in a value, near the surface, found without running any of their code."""
    pending = [value]
    for part in itertools.islice(pending, 200):
        kind = type(part)
        if kind in _SCALARS or issubclass(kind, type | FunctionType | type(sys)):
            continue
        if kind not in _PLAIN:
            yield part
            with contextlib.suppress(Exception):
                pending += itertools.islice(object.__getattribute__(part, "__dict__").values(), 30)
        for container, items in _CONTAINERS.items():
            if issubclass(kind, container):
                pending += itertools.islice(items(part), 30)
