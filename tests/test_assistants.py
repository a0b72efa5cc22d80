"""What coding assistants use: the Stop hook and the skill."""

import io
import json
import re
import shlex
from importlib.resources import files

from pytest_agentloop.frontends import cli, stop_hook

from .shop import BAD, GOOD, MODULE, NEW_TEST, START, TEST_FILE, module

BROKEN = START.replace("title", "upper")


def hook(checkout, *args, event="Stop"):
    """What the assistant's program would read."""
    given, answer = json.dumps({"session_id": "one", "hook_event_name": event}), io.StringIO()
    ended = checkout.call("agentloop", "stop-hook", *args, stdin=given, stdout=answer)
    assert ended.code == 0, ended.output
    return json.loads(answer.getvalue() or "{}")


def runs(checkout):
    return len(list(checkout.root.glob("results/*")))


def test_a_refuted_change_goes_back_with_the_findings_until_it_passes(checkout):
    checkout.put({MODULE: module(BAD), TEST_FILE: NEW_TEST})
    answer = hook(checkout)
    assert answer["decision"] == "block"
    assert "test_thousands" in answer["reason"]

    answer = hook(checkout)  # The same change is sent back once.
    assert "decision" not in answer
    assert "still refuted" in answer["systemMessage"]
    assert runs(checkout) == 1

    checkout.put({MODULE: module(GOOD)})
    answer = hook(checkout)
    assert "decision" not in answer
    assert "passed" in answer["systemMessage"]

    assert hook(checkout) == {}
    assert runs(checkout) == 2


def test_nothing_runs_unless_the_assistant_changed_something(checkout):
    assert hook(checkout) == {}
    checkout.put({MODULE: BROKEN})
    assert hook(checkout, event="UserPromptSubmit") == {}
    assert hook(checkout) == {}
    assert runs(checkout) == 0


def test_an_assistant_that_keeps_failing_is_let_go(checkout, monkeypatch):
    monkeypatch.setattr(stop_hook, "MOST_RETURNS", 1)
    hook(checkout, event="UserPromptSubmit")
    checkout.save({MODULE: BROKEN})  # A commit on the base branch is judged too.
    assert hook(checkout)["decision"] == "block"
    checkout.put({MODULE: f"{BROKEN}# Again.\n"})
    answer = hook(checkout)
    assert "decision" not in answer
    assert "still refuted" in answer["systemMessage"]


def test_a_weakened_test_is_for_the_person(checkout):
    checkout.put({"tests/test_label.py": 'from shop import label\n\n\ndef test_label():\n    assert label("tea")\n'})
    answer = hook(checkout)
    assert "decision" not in answer
    assert "a person must look" in answer["systemMessage"]
    assert "test_label" in answer["systemMessage"]


def test_a_hook_that_cannot_judge_says_so_and_lets_the_assistant_stop(checkout):
    checkout.put({MODULE: BROKEN})
    answer = hook(checkout, "no-such-branch")
    assert "decision" not in answer
    assert "no-such-branch" in answer["systemMessage"]
    assert checkout.call("agentloop", "stop-hook").code == 4


def test_the_hook_stands_aside_when_the_assistant_is_an_agent_of_a_run(checkout):
    checkout.put({MODULE: BROKEN})
    checkout.env["AGENTLOOP_WORKER"] = "1"
    assert hook(checkout) == {}


def test_the_skill_has_plain_front_matter_and_commands_that_parse():
    skill = (files("pytest_agentloop.frontends") / "templates/SKILL.md").read_text("utf-8")
    fields = dict(line.split(": ", 1) for line in skill.split("---\n")[1].splitlines())
    assert list(fields) == ["name", "description"]
    assert not re.search(r": | #|[<>]", fields["description"])  # YAML would not read these as plain text.
    verbs = {cli.parse(shlex.split(command)).verb for command in re.findall(r"`agentloop ([^`]+)`", skill)}
    assert {"verify", "tell"} <= verbs
