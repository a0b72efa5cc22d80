"""The model service, its failures, and the limits on using it."""

import json
import sys

import pytest

from .service import Odd, Refusal, done, use, words
from .shop import BAD, GOOD, MODULE, SPEC, TEST_FILE, attempt, module, saves, team

HALF = saves({"half.py": "x = ("})


def test_every_kind_of_bad_reply_changes_nothing_and_is_paid_for(checkout):
    transient = [Refusal(429, "rate_limit_error"), Refusal(500, "api_error"), Refusal(408, "timeout_error")]
    broken = [Odd(how, HALF) for how in ("dropped", "short", "error", "garbled")]
    unusable = [Odd("max_tokens", HALF), Odd("refusal"), []]
    useless = [[use("shell", command="ls")], [use("write_file"), done()], [words("```python\nx = 1\n```")]]
    replies = team(*broken, *unusable, *useless, attempt(GOOD))
    replies["planner"][:0] = transient
    ended = checkout.implement(replies)
    assert checkout.is_green(ended)
    assert checkout.committed() == {MODULE, TEST_FILE}
    assert "try 2 of 8" in ended.output
    assert checkout.summary["attempts"] == 1
    assert checkout.summary["requests"] == len(checkout.service.heard) - len(transient) - 1


@pytest.mark.parametrize(
    "fault",
    [
        Refusal(400, "invalid_request_error", "prompt is too long"),
        Refusal(400, "exceed_context_size_error"),
        Odd("model_context_window_exceeded"),
    ],
    ids=["service", "llama.cpp", "stop-reason"],
)
def test_an_overflow_starts_a_new_conversation_that_knows_the_task(checkout, fault):
    assert checkout.is_green(checkout.implement(team(attempt(BAD), fault, attempt(GOOD))))
    last = checkout.service.of("coder")[-1]
    assert len(last.body["messages"]) == 1
    assert all(part in last.latest for part in (SPEC, "shop.cents(price: str)", BAD, "test_thousands"))


def test_unbound_thinking_is_dropped(checkout):
    unbound = Refusal(400, "invalid_request_error", "thinking block is bound to a different conversation")
    assert checkout.is_green(checkout.implement(team(attempt(BAD), unbound, attempt(GOOD))))
    assert "thinking" not in [block.get("type") for block in checkout.service.of("coder")[-1].blocks]


@pytest.mark.parametrize(
    ("faults", "code", "requests"),
    [
        ([Refusal(401, "authentication_error")], 4, 1),
        ([Refusal(429, "rate_limit_error", "enforced_spend_limit_reached")], 2, 1),
        ([Refusal(529, "overloaded_error")] * 8, 2, 8),
        ([[words("I would do this.")]] * 3, 4, 3),
    ],
    ids=["key", "spend-limit", "outage", "no-tools"],
)
def test_a_service_that_cannot_help_leaves_a_resumable_run(checkout, faults, code, requests):
    replies = team(attempt(GOOD))
    replies["planner"][:0] = faults
    assert checkout.is_red(checkout.implement(replies), code)
    assert len(checkout.service.heard) == requests
    checkout.service._given.clear()
    assert checkout.is_green(checkout.run("agentloop", "resume"))


def test_a_server_that_cuts_the_prompt_is_noticed(checkout):
    replies = team(attempt(GOOD), planner=[Odd("", [done("shop.cents")], prompt_tokens=64)])
    assert "may have cut the prompt" in checkout.implement(replies).output


@pytest.mark.parametrize("model", ["claude-opus-5-6", "some-local-model"])
def test_the_budget_holds_across_resume(checkout, model):
    assert checkout.is_red(checkout.implement(team(attempt(GOOD)), "--agent-max-cost=0.001", f"--agent-model={model}"))
    assert checkout.is_red(checkout.run("agentloop", "resume"))
    assert len(checkout.service.heard) == 1
    assert checkout.is_green(checkout.run("agentloop", "resume", "--max-cost=1"))
    assert (checkout.summary["cost_usd"] is None) == (model == "some-local-model")


def test_the_context_limit_holds_when_one_reply_reads_everything(checkout):
    checkout.settings("context_tokens = 8000")
    checkout.save({f"pages/{n}.txt": f"page {n} goes on and on\n" * 2000 for n in range(6)})
    everything = [use("read_file", path=f"pages/{n}.txt") for n in range(6)]
    reads = [[*everything[n:], *everything[:n]] for n in range(6)]
    assert checkout.is_green(checkout.implement(team(*reads, attempt(GOOD))))
    assert max(heard.size for heard in checkout.service.heard) < 8000 * 4
    assert SPEC in checkout.service.of("coder")[-1].everything


def test_an_idle_conversation_expires(checkout):
    checkout.settings("default_ttl_days = 1e-9")
    assert checkout.is_green(checkout.implement(team(attempt(BAD), attempt(GOOD))))
    assert len(checkout.service.of("coder")[1].body["messages"]) == 1


def test_each_agent_has_its_own_model_effort_and_prompt(checkout):
    checkout.put({"coder.md": "Never use floats.".encode("utf-8-sig")})
    checkout.settings("[tool.agentloop.agents.coder]\nmodel = 'opus'\neffort = 'low'\nprompt_file = 'coder.md'")
    assert checkout.is_green(checkout.implement(team(attempt(GOOD))))
    (coder,), (tester,) = checkout.service.of("coder"), checkout.service.of("tester")
    assert (coder.body["model"], coder.body["output_config"]) == ("claude-opus-5-6", {"effort": "low"})
    assert "\n\nNever use floats." in coder.latest
    assert "output_config" not in tester.body


def test_foundry_is_reached_through_its_own_client(checkout):
    checkout.settings("backend = 'foundry'")
    checkout.script(team(attempt(GOOD)))
    del checkout.env["ANTHROPIC_API_KEY"]
    assert checkout.run("pytest", "--agent-implement", SPEC).code == 4
    checkout.env |= {
        "ANTHROPIC_FOUNDRY_API_KEY": "dummy-key",
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{checkout.service.url}/foundry",
    }
    assert checkout.is_green(checkout.run("pytest", "--agent-implement", SPEC))
    assert checkout.service.heard[0].path.startswith("/foundry/")


def external(checkout, program, agent="coder", more=""):
    (checkout.folder / "agent.py").write_text(f"import os, pathlib, sys\ntask = sys.stdin.read()\n{program}\n")
    command = json.dumps([sys.executable, str(checkout.folder / "agent.py")])
    checkout.settings(f"max_retries = 1\n{more}\n[tool.agentloop.agents.{agent}]\ncommand = {command}")


def test_an_external_coder_repairs_in_a_copy_and_loses_its_forbidden_edits(checkout):
    program = f"""
assert {SPEC!r} in task and not os.path.exists(".env")
told = "test_thousands" in task and "dropped" in task
pathlib.Path({MODULE!r}).write_text({module(GOOD)!r} if told else {module(BAD)!r})
pathlib.Path("tests/test_label.py").unlink()
pathlib.Path(".aider.chat.history.md").write_text("litter")
os.system("git commit --quiet --all --message=mine")
"""
    external(checkout, program)
    checkout.put({".env": "A=1"})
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
    external(checkout, program, "tester", "test_timeout = 2")
    assert checkout.is_red(checkout.implement(team(attempt(GOOD))))
    assert reason in checkout.summary["reason"]
    assert not checkout.running()
