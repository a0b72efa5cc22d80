"""The journal and its steps, with seeded random workflows."""

import contextlib
import json
import random
from collections import Counter
from functools import partial

import pytest

from pytest_agentloop.errors import Rejected, Stopped, UsageError
from pytest_agentloop.kernel import steps as kernel
from pytest_agentloop.kernel.journal import FORMAT, Journal, read


def shape(rng, depth=2):
    """A list of steps, where a nested list is a set of parallel branches."""
    return [
        [shape(rng, depth - 1) for _ in range(rng.randint(0, 3))]
        if depth and rng.random() < 0.4
        else f"s{rng.random()}"
        for _ in range(rng.randint(1, 4))
    ]


def play(path, plan):
    """Returns the results, and the steps that really ran."""
    ran = Counter()

    def walk(part):
        return [
            steps.parallel([partial(walk, branch) for branch in each], limit=2)
            if isinstance(each, list)
            else steps.step("work", each, lambda each=each: ran.update([each]) or each, str)
            for each in part
        ]

    with contextlib.closing(Journal(path)) as journal:
        steps = kernel.Steps(journal)
        return walk(plan), ran


@pytest.mark.parametrize("seed", range(12))
def test_a_journal_cut_at_any_event_or_inside_one_resumes_with_only_the_rest(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "journal"
    plan = shape(rng)
    results, everything = play(path, plan)
    lines = path.read_bytes().splitlines(keepends=True)
    assert results == plan
    for kept in range(len(lines)):
        path.write_bytes(b"".join(lines[:kept]) + lines[kept][: rng.randrange(len(lines[kept]))])
        results, ran = play(path, plan)
        assert results == plan
        assert ran + Counter(json.loads(line)["result"] for line in lines[:kept]) == everything
        assert len(read(path)[0]) == len(lines)


def test_a_changed_step_reruns_with_those_after_it_on_its_branch_only(tmp_path):
    play(tmp_path / "journal", ["a", [["b", "c"], ["d", "e"]], "f"])
    assert set(play(tmp_path / "journal", ["a", [["B", "c"], ["d", "e"]], "f"])[1]) == {"B", "c", "f"}


def test_an_answer_belongs_to_its_question_and_detail(tmp_path):
    with contextlib.closing(Journal(tmp_path / "journal")) as journal:
        for detail, approved in (("one", True), ("two", False)):
            with pytest.raises(Stopped) as waiting:
                kernel.Steps(journal).gate("Go?", detail)
            kernel.answer(journal, waiting.value.gate, approved=approved)
        kernel.Steps(journal).gate("Go?", "one")
        with pytest.raises(Rejected):
            kernel.Steps(journal).gate("Go?", "two")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"kind":"step"}\nnot json\n{"kind":"step"}\n', "line 2"),
        (f'{{"kind":"started","format":{FORMAT + 1}}}\n', "Upgrade"),
    ],
)
def test_damage_and_newer_formats_are_refused(tmp_path, content, message):
    (tmp_path / "journal").write_text(content)
    with pytest.raises(UsageError, match=message):
        Journal(tmp_path / "journal")
