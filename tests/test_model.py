"""The model service, its failures, and the limits on using it."""

import json
import sys

import pytest

from .service import Odd, Refusal, done, use, words
from .shop import BAD, GOOD, MODULE, SPEC, TEST_FILE, attempt, module, saves, team

HALF = saves({"half.py": "x = ("})
CHAT = """from pytest_agentloop.api import workflow

@workflow(needs_model=True)
def chat(run):
    run.agent("reader", "First question.")
    run.agent("reader", "Second question.")
    run.agent("other", "Third question.")
"""


def test_every_kind_of_bad_reply_changes_nothing_and_is_paid_for(checkout):
    transient = [Refusal(429, "rate_limit_error"), Refusal(500, "api_error"), Refusal(408, "timeout_error")]
    broken = [Odd(how, HALF) for how in ("dropped", "short", "error", "garbled")]
    unusable = [Odd("max_tokens", HALF), []]
    useless = [[use("shell", command="ls")], [use("write_file"), done()], [words("```python\nx = 1\n```")]]
    replies = team(*broken, *unusable, *useless, attempt(GOOD))
    replies["planner"][:0] = transient
    ended = checkout.implement(replies)
    assert checkout.is_green(ended)
    assert checkout.committed() == {MODULE, TEST_FILE}
    assert "try 2 of 8" in ended.output
    assert checkout.summary["attempts"] == 1
    assert checkout.summary["requests"] == len(checkout.service.heard) - len(transient) - 1


def test_an_overflow_starts_a_new_conversation_that_knows_the_task(checkout):
    overflows = [
        Refusal(400, "invalid_request_error", "prompt is too long"),
        Refusal(400, "exceed_context_size_error"),
        Odd("model_context_window_exceeded"),
    ]
    unbound = Refusal(400, "invalid_request_error", "thinking block is bound to a different conversation")
    wrong = [attempt(f"return {number}") for number in (1, 2, 3)]
    replies = team(attempt(BAD), *(reply for pair in zip(overflows, wrong, strict=True) for reply in pair))
    replies["coder"] += [unbound, attempt(GOOD)]
    assert checkout.is_green(checkout.implement(replies, "--agent-max-retries=4"))

    heard = checkout.service.of("coder")
    assert [len(each.body["messages"]) for each in heard[2:7:2]] == [1, 1, 1]
    assert all(part in heard[2].latest for part in (SPEC, "shop.cents(price: str)", BAD, "test_thousands"))
    assert "thinking" not in [block.get("type") for block in heard[-1].blocks]


def test_a_service_that_cannot_help_leaves_a_resumable_run(checkout):
    stops = [
        ([Refusal(401, "authentication_error")], 4),
        ([Refusal(429, "rate_limit_error", "enforced_spend_limit_reached")], 2),
        ([Refusal(529, "overloaded_error")] * 8, 2),
        ([[words("I would do this.")]] * 3, 4),
        ([Odd("refusal")], 1),
    ]
    checkout.put({"../chat.py": CHAT})
    for number, (faults, code) in enumerate(stops):
        checkout.script({"reader": faults})
        command = ["resume"] if number else ["run", "../chat.py"]
        assert checkout.is_red(checkout.call("agentloop", *command), code)
        assert len(checkout.service.heard) == len(faults)

    checkout.script({})
    assert checkout.call("agentloop", "resume").code == 0


@pytest.mark.parametrize("model", ["claude-opus-5-6", "some-local-model"])
def test_the_budget_holds_across_resume(checkout, model):
    checkout.put({"../chat.py": CHAT})
    checkout.script({})
    assert checkout.is_red(checkout.call("agentloop", "run", "../chat.py", "--max-cost=0.0001", f"--model={model}"))
    assert checkout.is_red(checkout.call("agentloop", "resume"))
    assert len(checkout.service.heard) == 1
    assert checkout.call("agentloop", "resume", "--max-cost=1").code == 0
    assert (checkout.summary["cost_usd"] is None) == (model == "some-local-model")


def chat(checkout, replies=()):
    checkout.put({"../chat.py": CHAT})
    checkout.script({"reader": replies})
    return checkout.call("agentloop", "run", "../chat.py")


def test_a_server_that_cuts_the_prompt_is_noticed(checkout):
    assert "may have cut the prompt" in chat(checkout, [Odd("", [done()], prompt_tokens=64)]).output


def test_the_context_limit_holds_when_one_reply_reads_everything(checkout):
    checkout.settings("context_tokens = 8000")
    checkout.save({f"pages/{n}.txt": f"page {n} goes on and on\n" * 2000 for n in range(6)})
    everything = [use("read_file", path=f"pages/{n}.txt") for n in range(6)]
    assert chat(checkout, [[*everything[n:], *everything[:n]] for n in range(6)]).code == 0
    assert max(heard.size for heard in checkout.service.heard) < 8000 * 4
    assert "First question." in checkout.service.of("reader")[6].everything


def test_an_agent_has_its_own_model_effort_and_prompt_and_its_conversation_expires(checkout):
    checkout.put({"reader.md": "Never use floats.".encode("utf-8-sig")})
    own = "[tool.agentloop.agents.reader]\nmodel = 'opus'\neffort = 'low'\nprompt_file = 'reader.md'"
    checkout.settings(f"default_ttl_days = 1e-9\n{own}")
    assert chat(checkout).code == 0

    (first, second), (other,) = checkout.service.of("reader"), checkout.service.of("other")
    assert (first.body["model"], first.body["output_config"]) == ("claude-opus-5-6", {"effort": "low"})
    assert "Never use floats." in first.latest
    assert len(second.body["messages"]) == 1
    assert "output_config" not in other.body


def test_foundry_is_reached_through_its_own_client(checkout):
    checkout.settings("backend = 'foundry'")
    del checkout.env["ANTHROPIC_API_KEY"]
    assert chat(checkout).code == 4
    checkout.env["ANTHROPIC_FOUNDRY_API_KEY"] = "dummy-key"
    checkout.env["ANTHROPIC_FOUNDRY_BASE_URL"] = f"{checkout.service.url}/foundry"
    assert checkout.call("agentloop", "run", "../chat.py").code == 0
    assert checkout.service.heard[0].path.startswith("/foundry/")


def external(checkout, program, agent="coder", more=""):
    (checkout.folder / "agent.py").write_text(f"import os, pathlib, sys\ntask = sys.stdin.read()\n{program}\n")
    command = json.dumps([sys.executable, str(checkout.folder / "agent.py")])
    checkout.settings(f"max_retries = 1\n{more}\n[tool.agentloop.agents.{agent}]\ncommand = {command}")


def test_an_external_coder_repairs_in_a_copy_and_loses_its_forbidden_edits(checkout):
    program = f"""
assert {SPEC!r} in task and "hidden-value-93" not in open(".env").read()
told = "test_thousands" in task and "dropped" in task
pathlib.Path({MODULE!r}).write_text({module(GOOD)!r} if told else {module(BAD)!r})
pathlib.Path("tests/test_label.py").unlink()
pathlib.Path(".aider.chat.history.md").write_text("litter")
os.system("git commit --quiet --all --message=mine")
"""
    external(checkout, program)
    checkout.put({".env": "API_TOKEN=hidden-value-93"})
    assert checkout.is_green(checkout.implement(team()))
    assert checkout.committed() == {MODULE, TEST_FILE}


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("import time; time.sleep(100)", "ran out of time"),
        ("print('GIVE UP: too hard')", "too hard"),
        ("exit('no login')", "no login"),
    ],
    ids=["hangs", "gives-up", "fails"],
)
def test_an_external_agent_that_delivers_nothing_fails_the_run(checkout, program, reason):
    external(checkout, program, "reader", "test_timeout = 0.2" * ("sleep" in program))
    assert checkout.is_red(chat(checkout))
    assert reason in checkout.summary["reason"]
    assert not checkout.running()
