"""Reports are made from events alone, agree with the outcome, and keep hostile text harmless."""

import io
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_agentloop.events import Delivered, Ended, Fact, FailedTest, Gate, Notice, Resumed, Session, Started, Told
from pytest_agentloop.kernel.journal import FORMAT
from pytest_agentloop.reports import evidence, github, html, junit, markdown, safe
from pytest_agentloop.reports.summary import summarise
from pytest_agentloop.reports.terminal import Terminal

HOSTILE = "<script>x</script> | ``` \x1b[2J\x00\n::error::forged"
OPENED = {"run_id": "run-1", "header": [], "options": {}, "settings": {}}
STARTED = Started(**OPENED, format=FORMAT, home=".", request={"workflow": "implement", "args": {"spec": HOSTILE}})
TEST = "tests/test_a.py::test_a[1,2]"
RED = Session(1, HOSTILE, {TEST: "failed"}, [FailedTest(TEST, "tests/test_a.py", 7, HOSTILE)], 1.0)
GREEN = Session(0, "1 passed", {TEST: "passed"}, [], 1.0)
PASSED = Ended(status="passed", code=0, reason="")
FAILED = [
    STARTED,
    Notice(line=HOSTILE, facts=[Fact("order", HOSTILE, "could not tell", ["Test"], [[HOSTILE]])]),
    Ended(status="failed", code=1, reason=HOSTILE, session=RED),
]


@pytest.mark.parametrize(
    ("events", "command"),
    [
        ([], "agentloop watch run-1"),
        ([Ended(status="waiting", code=2, reason="", gate=Gate("key", "Go?", ""))], "agentloop approve run-1"),
        ([Delivered(head="", commit="abc", branch="main"), PASSED], "git show abc"),
        ([Delivered(head="", commit="abc", branch="agentloop/run-1"), PASSED], "git merge agentloop/run-1"),
    ],
)
def test_the_next_command_fits_where_the_run_stands(events, command):
    assert summarise([STARTED, *events]).next == command


def test_a_resumed_run_is_running_and_its_wait_is_not_counted():
    waited = Ended(status="waiting", code=2, reason="Go?", gate=Gate("key", "Go?", ""), time=5)
    summary = summarise([STARTED, waited, Resumed(**OPENED, time=100), Notice(time=102)])
    assert (summary.status, summary.gate, summary.seconds) == ("running", None, 7)


def test_evidence_holds_only_for_the_change_as_it_ended():
    first = Notice(facts=[Fact("order", "first", tree="a"), Fact("values", "first", tree="a")])
    second = Notice(facts=[Fact("order", "second", tree="b")])
    ended = Ended(status="failed", code=1, reason="", head="b")
    assert evidence.facts([STARTED, first, second, ended]) == second.facts
    assert evidence.facts([STARTED, second, Told(addition="More."), ended]) == []


def test_a_refused_write_is_listed_only_if_it_was_never_made():
    refused = Notice(refused={"a.ini": "Not a.ini.", "b.py": "Not b.py."})
    ended = Ended(status="passed", code=0, reason="", files=["b.py"])
    assert evidence.facts([STARTED, refused, ended]) == [Fact("not written", "Not a.ini.")]


@pytest.mark.parametrize("command", ["::error::x", "  ::stop-commands::x", "a ##vso[task.complete]", "##teamcity[x]"])
def test_no_line_reads_as_a_command_to_a_ci_service(command):
    line = safe.for_terminal(f"first\n{command}").split("\n")[1]
    assert not line.lstrip().startswith("::")
    assert "##vso[" not in line
    assert "##teamcity[" not in line


def test_the_terminal_gives_each_guards_state_and_no_control_codes():
    stream = io.StringIO()
    Terminal(stream, colour="no").conclude(FAILED, Path("results"))
    shown = stream.getvalue()
    assert "agentloop: FAILED" in shown
    assert "order    could not tell: " in shown
    assert "\x1b" not in shown
    assert not any(line.lstrip().startswith("::") for line in shown.split("\n"))


def test_markdown_keeps_text_inside_its_cell_or_block():
    report = markdown.report(summarise(FAILED), FAILED)
    assert "| order | could not tell | &lt;script>x&lt;/script> \\| " in report
    assert "````text\n<script>" in report


def test_the_page_escapes_every_text():
    page = html.page(summarise(FAILED), FAILED, patch=HOSTILE)
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page


def test_junit_holds_the_failures_as_valid_xml(tmp_path):
    junit.write(tmp_path / "junit.xml", summarise(FAILED), RED)
    (case,) = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert (case.get("classname"), case.get("name")) == ("tests.test_a", "test_a[1,2]")
    assert "forged" in case.find("failure").text


@pytest.mark.parametrize(("ended", "errors"), [(PASSED, 0), (Ended(status="failed", code=1, reason="A cheat."), 1)])
def test_a_green_junit_file_gains_an_error_if_the_run_failed(tmp_path, ended, errors):
    path = tmp_path / "junit.xml"
    path.write_text('<testsuites><testsuite name="pytest"><testcase name="own"/></testsuite></testsuites>')
    junit.amend(path, summarise([STARTED, ended]), GREEN)
    tree = ElementTree.parse(path)
    assert tree.find(".//testcase").get("name") == "own"
    assert len(tree.findall(".//error")) == errors


def test_github_gets_one_escaped_annotation_and_a_summary_within_its_limit(tmp_path, monkeypatch):
    target, stream, limit = tmp_path / "summary.md", io.StringIO(), 1 << 20
    target.write_bytes(b"x" * (limit - 50))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(target))
    github.publish(FAILED, stream)
    (line,) = stream.getvalue().splitlines()
    assert line.startswith("::error file=tests/test_a.py,line=7,title=tests/test_a.py%3A%3Atest_a[1%2C2]::")
    assert target.stat().st_size == limit
    assert "# implement: failed" in target.read_text()
