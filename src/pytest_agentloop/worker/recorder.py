"""Inside a worker: streams pytest's own reports to the supervisor."""

import contextlib
import glob
import inspect
import os
import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from ..text import cut
from .channel import Send
from .details import Project, describe, file_of_module
from .protocol import SESSION, Job, function_of
from .selection import id_from_root

_DETAILED_FAILURES = 1000
_HEAVY_SECONDS = 0.25
_MUST_LOAD_FIRST = {"gevent", "eventlet"}


class Recorder:
    def __init__(self, job: Job, project: Project, send: Send, checkout: str) -> None:
        self._job, self._project, self._send, self._checkout = job, project, send, checkout
        self._began, self._environ, self._modules = time.monotonic(), dict(os.environ), set(sys.modules)
        self._session: pytest.Session | None = None
        self._results: dict[str, str] = {}
        self._details: dict[tuple[str, str], dict[str, Any]] = {}
        self._collected: list[pytest.Item] = []
        self._failed = 0
        self._running = ""

    def finish(self, returned: int) -> None:
        """`pytest.main()` may return 0 for a session that was cut short, so the session's own status counts."""
        session = self._session
        status = int(session.exitstatus) if session else int(returned) or 3
        vetoed = bool(session and status == 1 and session.testsfailed > self._failed)
        self._send("done", status=status, vetoed=vetoed, strays=self._strays())

    def _strays(self) -> list[str]:
        files = (file_of_module(module) for module in list(sys.modules.values()))
        inside = (file for file in files if file.startswith(self._checkout + os.sep))
        # An environment or large data is only linked into the copy, and so is meant to come from the checkout.
        twins = {file: self._project.root + file[len(self._checkout) :] for file in inside}
        return [file for file, twin in twins.items() if os.path.isfile(twin) and self._project.relative(twin)]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        for facts in getattr(node, "workeroutput", {}).get("agentloop", []):
            self._send("facts", **facts)

    def _id(self, nodeid: str) -> str:
        assert self._session
        return id_from_root(nodeid, self._session.config, self._project.root)

    def _fail(self, test: str, phase: str, details: dict[str, Any], output: str = "") -> None:
        if self._failed <= _DETAILED_FAILURES:
            self._send("failure", test=test, phase=phase, output=output, **details)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None]:
        try:
            return (yield)
        except Exception as error:
            if error.__cause__ and (path := self._project.relative(str(getattr(error, "path", "")))):
                self._fail(path, "start", describe(error.__cause__, self._project))
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._project.tests.add(self._project.relative(str(collector.path)))
            self._send("collecting")

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            error = call.excinfo.value
            wrapped = (
                isinstance(error, pytest.Collector.CollectError) or type(error).__name__ == "ConftestImportFailure"
            )
            self._details[node.nodeid, "collect"] = describe((wrapped and error.__cause__) or error, self._project)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failure(report, "collect")
        elif report.skipped:
            self._skip(report)
            self._send("case", id=self._id(report.nodeid), result="skipped")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self._job.collect:
            self._collected.append(item)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._send("collected", count=len(session.items))
        if self._job.collect:
            functions, imports = self._functions(session), self._heavy_imports()
            self._send("facts", functions=functions, suite=self._suite(session), imports=imports)

    def _functions(self, session: pytest.Session) -> dict[str, list[Any]]:
        """Also those that the user's selection leaves out."""
        selected, found = set(session.items), dict[str, list[Any]]()
        for item in dict.fromkeys([*self._collected, *session.items]):
            function = function_of(self._id(item.nodeid))
            if function not in found:
                found[function] = [0, 0, self._definition(item) or function]
            found[function][0] += 1
            found[function][1] += item in selected
        return found

    def _definition(self, item: pytest.Item) -> str:
        with contextlib.suppress(Exception):
            code = inspect.unwrap(item.function).__code__  # type: ignore[attr-defined]
            if (path := self._project.relative(code.co_filename)) and "<" not in code.co_qualname:
                return f"{path}::{code.co_qualname.replace('.', '::')}"
        return ""

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running = nodeid
        self._send("test", id=self._id(nodeid))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if not self._job.whole and isinstance(item, pytest.Function):
            # Nobody reads this session's tracebacks, and pytest's own style parses every file in them.
            # A failure of unittest's is not in `call` yet.
            vars(item)["repr_failure"] = lambda excinfo: pytest.Item.repr_failure(item, excinfo, style="native")
        report = yield
        # pytest words doctest failures and unknown fixtures better than their exceptions do.
        if (
            report.failed
            and call.excinfo
            and self._failed < _DETAILED_FAILURES
            and hasattr(report.longrepr, "reprcrash")
        ):
            self._details[report.nodeid, report.when] = describe(call.excinfo.value, self._project)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = self._results.get(report.nodeid, "skipped")
        if report.when == "setup" and self._job.patience:
            self._send("calling")
        if report.when == "call" and report.duration > 1 and not self._job.whole:
            self._send("facts", slow={self._id(report.nodeid): report.duration})
        if str(report.outcome) == "rerun":
            self._send("facts", rerun=[self._id(report.nodeid)])
        elif report.failed:
            result = "failed"
            self._failure(report, report.when)
        elif result != "failed" and (report.skipped or report.when == "call"):
            result = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            if result != "passed":
                self._skip(report)
        self._results[report.nodeid] = result
        if report.when not in ("setup", "call"):
            self._running = ""
            self._send("case", id=self._id(report.nodeid), result=self._results.pop(report.nodeid))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.typename != "Interrupted":
            self._cut_short(excinfo.value)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._cut_short(excinfo.value)

    def _cut_short(self, error: BaseException) -> None:
        details = describe(error, self._project)
        details["message"] = f"The session was cut short by {details['message']}"
        self._fail(self._id(self._running) if self._running else SESSION, "crash", details)

    def _failure(self, report: pytest.TestReport | pytest.CollectReport, phase: str) -> None:
        self._failed += 1
        details = self._details.pop((report.nodeid, phase), None) or self._from_text(report)
        printed = "".join(text[-400:] for title, text in report.sections if title.endswith(phase))
        self._fail(
            self._id(report.nodeid), phase, details, ("..." + printed[-400:] if printed[400:] else printed).strip()
        )

    def _from_text(self, report: pytest.TestReport | pytest.CollectReport) -> dict[str, Any]:
        """For a report from another process, or one without an exception."""
        text = report.longreprtext.replace(self._project.root + os.sep, "")
        lines = (
            line for line in text.splitlines() if "available fixtures" not in line and "pytest --fixtures" not in line
        )
        path, line, name = getattr(report, "location", None) or (report.nodeid, 0, "<module>")
        frame = {"path": self._id(path), "line": (line or 0) + 1, "function": name.partition("[")[0], "source": ""}
        return {"kind": "", "message": cut("\n".join(lines).strip(), 2000), "frames": [frame]}

    def _skip(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        asker = self._project.relative(report.longrepr[0]) if isinstance(report.longrepr, tuple) else ""
        test = self._id(report.nodeid)
        has_mark = {"skip", "skipif", "xfail"}.intersection(getattr(report, "keywords", ()))
        if has_mark and (report.when == "setup" or "xfail" in has_mark):
            self._send("facts", skips={test: test.partition("::")[0]}, marked=[test])
        else:
            self._send("facts", skips={test: asker})

    def _suite(self, session: pytest.Session) -> dict[str, list[str]]:
        config, relative = session.config, self._project.relative
        doctests = {relative(str(item.path)) for item in self._collected if isinstance(item, pytest.DoctestItem)}
        modules = {relative(str(item.path)) for item in self._collected if not isinstance(item, pytest.DoctestItem)}
        named = (config.inipath, config.getoption("cov_config", None), os.environ.get("COVERAGE_RCFILE"))
        folders = [config.rootpath / entry for entry in config.getini("testpaths")]
        folders = [match for folder in folders for match in glob.glob(str(folder), recursive=True) or [folder]]
        return {
            "modules": sorted(modules),
            "doctests": sorted(doctests),
            "settings": [relative(str(path)) for path in named if path],
            "testpaths": [relative(str(folder)) or "." for folder in folders],
            "fixtures": sorted({name for item in self._collected for name in getattr(item, "fixturenames", ())}),
            **{name: config.getini(name) for name in ("python_files", "python_classes", "python_functions")},
        }

    def _heavy_imports(self) -> list[str]:
        """Other people's packages, if it is worth importing them before the fork and safe to."""
        unchanged = dict(os.environ) == self._environ and not _MUST_LOAD_FIRST.intersection(sys.modules)
        if time.monotonic() - self._began < _HEAVY_SECONDS or not unchanged:
            return []
        return [
            name
            for name, module in list(sys.modules.items())
            if name not in self._modules
            and name.count(".") < 2
            and not any(part.startswith("_") for part in name.split("."))
            and "site-packages" in file_of_module(module)
        ]
