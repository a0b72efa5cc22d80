"""The scored harness, on the example."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_agentloop.api import UsageError
from pytest_agentloop.workflows import harness, harness_file

from .shop import MODULE, START, saves

EXAMPLE = Path(__file__).parents[1] / "examples/harness"
CONFIG, SPRINT = ".agentloop/harness.json", ".agentloop/sprint-1"
REPORT = {f"{SPRINT}/writer-to-editor--report.md": "I did  *shop.py*.\n"}


def feedback(number, score):
    return saves(
        {f"{SPRINT}/editor-to-writer--feedback-{number:02}.md": f"Point {number}.\n## Overall Score: **{score}**/100\n"}
    )


@pytest.fixture
def example(checkout):
    shutil.copytree(EXAMPLE, checkout.root, dirs_exist_ok=True)
    checkout.save()
    return checkout


def test_a_sprint_iterates_until_its_score_is_reached(example):
    meddling = saves({MODULE: ""})
    example.script({"writer": [saves(REPORT)], "editor": [meddling, feedback(1, 60), feedback(2, 85)]})
    assert example.call("agentloop", "harness", "--all").code == 0
    assert example.text(MODULE) == START
    assert example.text(CONFIG) == (EXAMPLE / CONFIG).read_text().replace('Sprint": 1', 'Sprint": 2')
    first, second = example.service.of("writer")
    assert "feedback-01.md\n(not yet created)" in first.latest
    assert "Point 1." in second.latest
    assert len(second.body["messages"]) == 1
    assert "I did  *shop.py*.\n" in example.service.of("editor")[0].latest
    assert example.service.of("editor")[0].body["model"] == "claude-haiku-5-5"


def test_one_agent_at_a_time_a_score_never_overrules_failing_tests(example):
    example.script({"writer": [saves(REPORT | {MODULE: ""})], "editor": [feedback(n, 99) for n in (1, 2, 3)]})
    assert "agentloop harness editor" in example.call("agentloop", "harness", "writer").output
    assert "agentloop harness writer" in example.call("agentloop", "harness", "editor").output
    assert "test_label" in example.text(".agentloop/progress.md")
    assert [example.call("agentloop", "harness", "editor").code for _ in range(2)] == [0, 1]
    assert json.loads(example.text(CONFIG))["currentSprint"] == 1


def test_what_exists_is_named(example):
    assert "It has: writer, editor" in example.call("agentloop", "harness", "poet").output
    shutil.rmtree(example.root / ".agentloop")
    assert "agentloop init --harness" in example.call("agentloop", "harness").output


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ('"name":', '"name"', "line 2"),
        ('"writer-to-editor--report.md"', '"../../setup.py"', "handoffs.0.filename"),
        ('"writer-to-editor--report.md"', '"..\\\\x"', "handoffs.0.filename"),
        ('["writer", "editor"]', '["writer", "editr"]', "sequence.1"),
        ('"maxIterations": 3', '"maxIterations": 0', "loops.0.maxIterations"),
    ],
)
def test_a_broken_file_is_named_with_the_place(old, new, place):
    with pytest.raises(UsageError, match=f"(?s)harness.json.*{place}"):
        harness_file.parse("harness.json", (EXAMPLE / CONFIG).read_text().replace(old, new))


@pytest.mark.parametrize(
    "line",
    [
        "Overall Score: 85 / 100",
        "**Overall score**: `85`/100",
        "| Overall Score | 85 / 100 |",
        "# Overall Score\n85 out of 100",
    ],
)
def test_a_score_is_read_in_any_dress(line):
    assert harness.score_in(f"Style: 10 / 100\n{line}\nThe last overall score: 20/100, the goal: 99") == 85
