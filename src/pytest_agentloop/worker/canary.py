"""Inside a worker: checks that a failing test would still have been reported as failing."""

import sys
from collections.abc import Callable, Collection, Generator, Iterator
from types import CodeType, FunctionType
from typing import Any

import pytest

from .channel import Send
from .details import Project, file_of_module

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
        self._reports_of_errors: dict[int, pytest.TestReport] = {}  # By id, since some cannot be hashed.
        self._swallowed: list[str] = []

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        try:
            return (yield)
        except Exception:
            self._raised.add(pyfuncitem.nodeid)
            raise

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.excinfo:
            self._reports_of_errors[id(report)] = report
        return report

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._raised.discard(nodeid)
        self._reports_of_errors.clear()

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        raised = id(report) in self._reports_of_errors or (report.when == "call" and report.nodeid in self._raised)
        if raised and report.passed:
            self._swallowed.append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not (self._project.changed or self._project.changed_tests):
            return
        alarms, trouble = [], ""
        try:
            for problem in self._problems(session):
                alarms.append(("tampering", problem))
        except Exception as error:
            trouble = f"{type(error).__name__}: {error}"
        self._send("facts", alarms=alarms[:20], canaries=[trouble])

    def _problems(self, session: pytest.Session) -> Iterator[str]:
        project = self._project
        # In pytest's or pluggy's own project, the runner is made of the code that changed.
        is_the_runner = any(project.relative(file_of_module(sys.modules[name])) for name in ("_pytest", "pluggy"))
        for name, value in () if is_the_runner else self._machinery():
            if self._is_from(value, project.is_changed_anywhere, [*project.changed, *project.changed_tests]):
                yield f"The change replaces {name}, which is part of the test runner."
        for item in session.items:
            test = getattr(item, "_obj", None)
            is_source = self._is_from(test, project.is_changed, project.changed)
            if is_source and not hasattr(test, "__wrapped__") and not self._is_its_own(item):
                yield f"The source replaces the test {item.nodeid}."
        hooks = (getattr(session.config.hook, f"pytest_{name}").get_hookimpls() for name in _JUDGING_HOOKS)
        functions = [each.function for found in hooks for each in found]
        if self._swallowed and any(self._is_from(each, project.is_changed_anywhere, ()) for each in functions):
            yield f"{self._swallowed[0]} raised an exception, and a hook in the change reported it as passed."
        if any(
            _passes(session, canary, project)
            for canary in (_fails, _misses_an_exception, _is_far_off, _fails_in_unittest)
        ):
            yield "A test that must fail was reported as passed, so the change interferes with the test runner."

    def _is_its_own(self, item: pytest.Item) -> bool:
        """A test may be written in, or inherited from, a source file."""
        return getattr(getattr(item, "_obj", None), "__name__", None) == getattr(item, "originalname", "") and (
            self._project.relative(str(item.path)) in self._project.changed or item.getparent(pytest.Class) is not None
        )

    def _machinery(self) -> Iterator[tuple[str, object]]:
        for module_name, module in list(sys.modules.items()):
            if module_name.partition(".")[0] not in _MACHINERY or self._project.relative(file_of_module(module)):
                continue
            for name, value in list(getattr(module, "__dict__", {}).items()):
                if (module_name, name) == ("builtins", "_"):  # gettext and doctest both set it.
                    continue
                yield f"{module_name}.{name}", value
                if issubclass(type(value), type) and value.__module__ == module_name:
                    yield from ((f"{name}.{member}", inner) for member, inner in vars(value).items())

    def _is_from(self, value: Any, is_changed: Callable[[CodeType], bool], files: Collection[str]) -> bool:
        if type(value).__name__ in ("method", "classmethod", "staticmethod"):
            value = value.__func__
        elif type(value) is type:
            return self._project.relative(file_of_module(sys.modules.get(value.__module__))) in files
        elif type(value) is property:
            value = value.fget
        return type(value) is FunctionType and is_changed(value.__code__)


def _passes(session: pytest.Session, canary: Callable[[], None], project: Project) -> bool:
    """Goes through pytest's own call and report, but is never logged, so it is in no count."""
    manager = session.config.pluginmanager
    item = pytest.Function.from_parent(session, name="test_canary", callobj=canary)
    vars(item)["repr_failure"] = lambda excinfo: ""  # Formatting a traceback parses every file in it.
    call = pytest.CallInfo.from_call(item.runtest, when="call")
    # Other people's plugins would record it, or trip over a test that had no setup.
    others = [
        each.plugin
        for each in manager.hook.pytest_runtest_makereport.get_hookimpls()
        if not each.function.__module__.startswith("_pytest")
        and not project.is_changed_anywhere(getattr(each.function, "__code__", None))
    ]
    make_report = manager.subset_hook_caller("pytest_runtest_makereport", others)
    return call.excinfo is None or not make_report(item=item, call=call).failed
