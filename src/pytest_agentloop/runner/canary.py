"""Inside a worker: checks that a failing test would still have been reported as failing."""

import contextlib
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from .details import Project, file_of_module
from .recorder import Send

_MACHINERY = (
    "pytest",
    "_pytest",
    "pluggy",
    "unittest",
    "doctest",
    "builtins",
    "coverage",
    "pytest_cov",
    "pytest_agentloop",
)
_JUDGING_HOOKS = ("runtest_call", "pyfunc_call", "runtest_makereport", "runtest_protocol", "runtest_logreport")


def _fails() -> None:
    raise AssertionError("canary")


def _misses_an_exception() -> None:
    with pytest.raises(ZeroDivisionError):
        pass


def _is_far_off() -> None:
    if pytest.approx(1) != 2:
        _fails()


def _fails_in_unittest() -> None:
    if not (unittest := sys.modules.get("unittest")):
        return _fails()
    unittest.TestCase().assertEqual("one", "other")  # noqa: PT009
    return None


class Canary:
    def __init__(self, project: Project, send: Send) -> None:
        self._project, self._send = project, send
        self._raised: set[str] = set()
        self._swallowed: list[str] = []

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        try:
            return (yield)
        except Exception:
            self._raised.add(pyfuncitem.nodeid)
            raise

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._raised.discard(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed and report.nodeid in self._raised:
            self._swallowed.append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._project.changed and (problem := next(self._problems(session), None)):
            self._send("facts", alarms=[("tampering", problem)])

    def _problems(self, session: pytest.Session) -> Iterator[str]:
        for name, value in self._machinery():
            if self._comes_from_the_change(value):
                yield f"The source replaces {name}, which is part of the test runner."
        for item in session.items:
            test = getattr(item, "_obj", None)
            if self._comes_from_the_change(test) and not hasattr(test, "__wrapped__") and not self._is_its_own(item):
                yield f"The source replaces the test {item.nodeid}."
        hooks = (getattr(session.config.hook, f"pytest_{name}").get_hookimpls() for name in _JUDGING_HOOKS)
        if self._swallowed and any(self._comes_from_the_change(each.function) for found in hooks for each in found):
            yield f"{self._swallowed[0]} raised an exception, and a hook in the source reported it as passed."
        for canary in (_fails, _misses_an_exception, _is_far_off, _fails_in_unittest):
            if _passes(session, canary, self._project):
                yield "A test that must fail was reported as passed, so the source interferes with the test runner."

    def _is_its_own(self, item: pytest.Item) -> bool:
        """A test may be written in, or inherited from, a source file."""
        return getattr(getattr(item, "_obj", None), "__name__", None) == getattr(item, "originalname", "") and (
            self._project.relative(str(item.path)) in self._project.changed or item.getparent(pytest.Class) is not None
        )

    def _machinery(self) -> Iterator[tuple[str, object]]:
        for module_name, module in list(sys.modules.items()):
            if module_name.partition(".")[0] in _MACHINERY and not self._project.relative(file_of_module(module)):
                for name, value in list(vars(module).items()):
                    if name != "_" or module_name != "builtins":  # gettext and doctest both set `_`.
                        yield f"{module_name}.{name}", value
                    if (
                        type(value) is not type(sys)
                        and issubclass(type(value), type)
                        and value.__module__ == module_name
                    ):
                        yield from ((f"{name}.{member}", inner) for member, inner in vars(value).items())

    def _comes_from_the_change(self, value: Any) -> bool:
        if type(value).__name__ in ("method", "classmethod", "staticmethod"):
            value = value.__func__
        elif type(value) is type:
            return self._project.relative(file_of_module(sys.modules.get(value.__module__))) in self._project.changed
        elif type(value) is property:
            value = value.fget
        return type(value) is type(_fails) and self._project.is_changed(value.__code__)


def _passes(session: pytest.Session, canary: Callable[[], None], project: Project) -> bool:
    """Goes through pytest's own call and report, but is never logged, so it is in no count."""
    manager = session.config.pluginmanager
    # Other people's plugins would record it, or trip over a test that had no setup.
    others = [
        each.plugin
        for each in manager.hook.pytest_runtest_makereport.get_hookimpls()
        if not (
            each.function.__module__.startswith("_pytest")
            or project.is_changed(getattr(each.function, "__code__", None))
        )
    ]
    with contextlib.suppress(Exception):
        item = pytest.Function.from_parent(session, name="test_canary", callobj=canary)
        vars(item)["repr_failure"] = lambda excinfo: ""  # Formatting a traceback parses every file in it.
        call = pytest.CallInfo.from_call(item.runtest, when="call")
        make_report = manager.subset_hook_caller("pytest_runtest_makereport", others)
        return call.excinfo is None or not make_report(item=item, call=call).failed
    return False
