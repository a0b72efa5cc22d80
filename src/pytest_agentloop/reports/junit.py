"""JUnit files that agree with the run's outcome."""

import re
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from ..kernel.journal import Event
from ..redaction import Secrets
from ..text import headline, printable
from .summary import Summary


def write(path: Path, summary: Summary, session: Event | None) -> None:
    """From the recorded reports."""

    messages = {case["test"]: _text(case["message"]) for case in session["failures"]} if session else {}
    cases = []
    for test, result in session["results"].items() if session else ():
        file, *names = test.split("::")
        place = ".".join([file.removesuffix(".py").replace("/", "."), *names[:-1]])
        cases.append(TestCase(_text(names[-1] if names else file), _text(place)))
        if result == "failed":
            cases[-1].result = [Failure(headline(messages.get(test, "failed")))]
            cases[-1].result[0].text = messages.get(test, "")
        elif result != "passed":
            cases[-1].result = [Skipped(result)]
    suite, xml = TestSuite("pytest"), JUnitXml()
    suite.add_testcases(cases)
    xml.add_testsuite(suite)
    _save(xml, path, summary, has_failures=bool(session and "failed" in session["results"].values()))


def amend(path: Path, summary: Summary, session: Event | None, secrets: Secrets) -> None:
    """Leaves pytest's own file as it is, if it tells the truth and holds no secret."""

    if not (
        session
        and session["status"] in (0, 1, 5)
        and path.is_file()
        and b"agentloop.run" not in path.read_bytes()[:2000]
    ):
        write(path, summary, session)
        return
    text = path.read_text("utf-8", errors="replace")
    if (hidden := secrets.hide(text)) != text:
        path.write_text(hidden, "utf-8")
    if summary.status != "passed" and not re.search("<(failure|error)[ />]", text):
        _save(JUnitXml.fromfile(str(path)), path, summary, has_failures=False)


def _save(xml: JUnitXml, path: Path, summary: Summary, *, has_failures: bool) -> None:

    if summary.status != "passed" and not has_failures:
        reason = _text(summary.reason or "The run has not finished.")
        case, suite = TestCase(summary.workflow, "agentloop.run"), TestSuite("agentloop")
        case.result = [Error(f"{summary.status}: {headline(reason)}")]
        case.result[0].text = reason
        suite.add_testcase(case)
        xml.add_testsuite(suite)
    xml.update_statistics()  # type: ignore[no-untyped-call]
    path.parent.mkdir(parents=True, exist_ok=True)
    xml.write(str(path))


def _text(text: str) -> str:
    return printable(text).replace("\uffff", "").replace("\ufffe", "")
