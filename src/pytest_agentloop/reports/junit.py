"""JUnit files that agree with the run's outcome."""

import re
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from ..events import Session
from ..text import headline, printable
from .summary import Summary

_OURS = "agentloop.run"


def write(path: Path, summary: Summary, session: Session | None) -> None:
    """From the recorded reports."""
    results = session.results if session else {}
    messages = {case.test: _text(case.message) for case in session.failures} if session else {}
    suite, xml = TestSuite("pytest"), JUnitXml()
    suite.add_testcases([_case(test, result, messages.get(test, "")) for test, result in results.items()])
    xml.add_testsuite(suite)
    _save(xml, path, summary, has_failures="failed" in results.values())


def amend(path: Path, summary: Summary, session: Session | None) -> None:
    """Leaves pytest's own file as it is, if it tells the truth."""
    text = path.read_text("utf-8", errors="replace") if path.is_file() else _OURS
    if not session or session.status not in (0, 1, 5) or _OURS in text[:2000]:
        write(path, summary, session)
    elif summary.status != "passed" and not re.search("<(failure|error)[ />]", text):
        _save(JUnitXml.fromfile(str(path)), path, summary, has_failures=False)


def _case(test: str, result: str, message: str) -> TestCase:
    file, *names = test.split("::")
    place = ".".join([file.removesuffix(".py").replace("/", "."), *names[:-1]])
    case = TestCase(_text(names[-1] if names else file), _text(place))
    if result == "failed":
        case.result = [Failure(headline(message or "failed"))]
        case.result[0].text = message
    elif result != "passed":
        case.result = [Skipped(result)]
    return case


def _save(xml: JUnitXml, path: Path, summary: Summary, *, has_failures: bool) -> None:
    if summary.status != "passed" and not has_failures:
        reason = _text(summary.reason or "The run has not finished.")
        case, suite = TestCase(summary.workflow, _OURS), TestSuite("agentloop")
        case.result = [Error(f"{summary.status}: {headline(reason)}")]
        case.result[0].text = reason
        suite.add_testcase(case)
        xml.add_testsuite(suite)
    xml.update_statistics()  # type: ignore[no-untyped-call]
    path.parent.mkdir(parents=True, exist_ok=True)
    xml.write(str(path))


def _text(text: str) -> str:
    return printable(text).replace("\uffff", "").replace("\ufffe", "")
