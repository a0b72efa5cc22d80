"""The journal, and the steps, gates and branches that are replayed from it."""

import contextlib
import itertools
import json
from collections import Counter
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_agentloop.errors import Failed, Rejected, Stopped, UsageError
from pytest_agentloop.events import Edit, Notice, Resumed, Told
from pytest_agentloop.kernel.journal import FORMAT, Journal, records
from pytest_agentloop.kernel.steps import Steps, answer

from .properties import examples

# A plan is a list of steps, in which a nested list is a set of parallel plans.
PLANS = st.recursive(
    st.lists(st.just("step"), min_size=1, max_size=2),
    lambda plans: st.lists(st.just("step") | st.lists(plans, max_size=3), min_size=1, max_size=3),
    max_leaves=4,
)


@pytest.fixture
def journal(tmp_path):
    with contextlib.closing(Journal(tmp_path / "journal")) as opened:
        yield opened


def numbered(plan, numbers):
    return [
        [numbered(branch, numbers) for branch in part] if isinstance(part, list) else f"step {next(numbers)}"
        for part in plan
    ]


def play(path, plan):
    """Returns the results, and the steps that really ran."""
    ran = []

    def work(name):
        ran.append(name)
        return name

    def walk(part):
        if isinstance(part, str):
            return steps.step("work", part, partial(work, part), str)
        return steps.parallel([partial(walk_all, branch) for branch in part], limit=2)

    def walk_all(parts):
        return [walk(part) for part in parts]

    with contextlib.closing(Journal(path)) as opened:
        steps = Steps(opened)
        return walk_all(plan), Counter(ran)


@examples(40)
@given(shape=PLANS, data=st.data())
def test_a_journal_cut_at_any_byte_resumes_with_only_the_rest(tmp_path_factory, shape, data):
    path, plan = tmp_path_factory.mktemp("cut") / "journal", numbered(shape, itertools.count())
    _, everything = play(path, plan)
    whole = path.read_bytes()
    kept = whole[: len(whole) * data.draw(st.integers(0, 100)) // 100]
    path.write_bytes(kept)

    results, ran = play(path, plan)

    assert results == plan
    assert ran + Counter(json.loads(line)["result"] for line in kept.split(b"\n")[:-1]) == everything
    assert len(records(path)[0]) == whole.count(b"\n")


@examples(30)
@given(texts=st.lists(st.text(st.characters()), max_size=4))
def test_any_text_reads_back_as_it_was_announced(tmp_path_factory, texts):
    path, heard = tmp_path_factory.mktemp("text") / "journal", []
    with contextlib.closing(Journal(path)) as written:
        written.listeners.append(heard.append)
        for text in texts:
            written.append(Notice(line=text))
    with contextlib.closing(Journal(path)) as read:
        assert read.events == heard
    assert [event.line for event in heard] == texts


def test_a_changed_step_reruns_with_those_after_it_on_its_branch_only(tmp_path):
    play(tmp_path / "journal", ["a", [["b", "c"], ["d", "e"]], "f"])
    _, ran = play(tmp_path / "journal", ["a", [["B", "c"], ["d", "e"]], "f"])
    assert set(ran) == {"B", "c", "f"}


def test_a_result_has_its_type_when_live_and_when_replayed(journal):
    live = Steps(journal).step("edit", None, lambda: Edit("a", None), Edit)
    replayed = Steps(journal).step("edit", None, pytest.fail, Edit)
    assert live.before == replayed.before == "a"


def test_an_answer_belongs_to_its_question_and_detail(journal):
    for detail, approved in (("one", True), ("two", False)):
        with pytest.raises(Stopped) as waiting:
            Steps(journal).gate("Go?", detail)
        answer(journal, waiting.value.gate, approved=approved)
    Steps(journal).gate("Go?", "one")
    with pytest.raises(Rejected):
        Steps(journal).gate("Go?", "two")


def test_an_addition_to_the_spec_asks_for_approval_again(journal):
    Steps(journal).gate("Go?", approved=True)
    journal.append(Told(addition="Also in euros."))
    with pytest.raises(Stopped, match="Go"):
        Steps(journal).gate("Go?")


def test_a_retest_observes_again_only_what_follows_the_last_write(journal):
    ran = []

    def workflow():
        steps = Steps(journal)
        for name, effect in (("before", "observes"), ("patch", "writes"), ("after", "observes"), ("note", None)):
            steps.step(name, None, partial(ran.append, name), None, effect=lambda _, effect=effect: effect)

    workflow()
    ran.clear()
    journal.append(Resumed(run_id="", header=[], options={}, settings={}, retest=True))
    workflow()
    assert ran == ["after"]


def test_a_branch_that_waits_lets_the_others_finish(journal):
    steps, ran = Steps(journal), []
    with pytest.raises(Stopped, match="Go"):
        steps.parallel([lambda: steps.gate("Go?"), lambda: steps.step("work", None, lambda: ran.append(1), None)], 1)
    assert ran == [1]


def test_a_branch_that_fails_stops_the_others_and_outranks_a_wait(journal):
    steps, ran = Steps(journal), []

    def fail():
        raise Failed("No.")

    branches = [lambda: steps.gate("Go?"), fail, lambda: steps.step("work", None, lambda: ran.append(1), None)]
    with pytest.raises(Failed, match="No"):
        steps.parallel(branches, limit=1)
    assert ran == []


def test_a_step_inside_a_step_is_refused(journal):
    steps = Steps(journal)
    with pytest.raises(UsageError, match="'inner' was started inside"):
        steps.step("outer", None, lambda: steps.step("inner", None, int, int), int)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"kind":"notice"}\nnot json\n{"kind":"notice"}\n', "line 2"),
        ("[]\n", "line 1"),
        ('{"kind":"step"}\n', "damaged 'step' event"),
        (f'{{"kind":"started","format":{FORMAT + 1}}}\n', "Upgrade"),
    ],
)
def test_damage_and_newer_formats_are_refused(tmp_path, content, message):
    (tmp_path / "journal").write_text(content)
    with pytest.raises(UsageError, match=message):
        Journal(tmp_path / "journal")
