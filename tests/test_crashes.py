"""Stopping at any moment, and going on."""

import os
import resource
import signal
import threading

import pytest

from .checkout import eventually
from .shop import BAD, GOOD, MODULE, SPEC, START, addition, attempt, module, team


def stop_in_the_repair(checkout, number=signal.SIGKILL):
    reached, released = threading.Event(), threading.Event()
    checkout.script(team(addition(BAD), lambda heard: (reached.set(), released.wait(30), attempt(GOOD))[2]))
    process = checkout.spawn("pytest", "--agent-implement", SPEC)
    assert reached.wait(60)
    process.send_signal(number)
    ended = checkout.wait(process, 10)
    released.set()
    return ended


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_resume_asks_only_what_was_unanswered(checkout, number):
    assert stop_in_the_repair(checkout, number).code in (2, -signal.SIGKILL)
    assert checkout.status()["status"] == "interrupted"
    assert checkout.is_green(checkout.run("agentloop", "resume"))
    assert [len(checkout.service.of(agent)) for agent in ("planner", "tester", "coder")] == [1, 1, 3]


def test_a_new_run_is_refused_until_the_crashed_one_is_cancelled(checkout):
    stop_in_the_repair(checkout)
    refused = checkout.run("pytest", "--agent-fix")
    assert (refused.code, checkout.results.name in refused.output) == (4, True)
    checkout.put({MODULE: "# mine\n" + checkout.text(MODULE)})
    assert checkout.run("agentloop", "cancel").code == 0
    assert checkout.text(MODULE) == "# mine\n" + START
    assert checkout.git("status", "--porcelain") == f" M {MODULE}"
    assert checkout.run("agentloop", "resume").code == 4


def test_resume_redoes_writes_that_were_cleaned_away(checkout):
    stop_in_the_repair(checkout)
    checkout.git("stash", "--include-untracked")
    assert checkout.is_green(checkout.run("agentloop", "resume"))


def test_a_kill_during_tests_leaves_no_process_and_loses_no_file(checkout):
    checkout.put({"todo.txt": "mine"})
    checkout.script(
        team(
            attempt(
                "import os, subprocess",
                "os.remove('todo.txt')",
                "subprocess.run(['sleep', '100'], start_new_session=True)",
            )
        )
    )
    process = checkout.spawn("pytest", "--agent-implement", SPEC)
    eventually(lambda: "sleep 100" in checkout.running())
    process.kill()
    eventually(lambda: not checkout.running(), 5)
    checkout.run("agentloop", "cancel")
    assert checkout.snapshot() == checkout.before


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_a_kill_during_the_commit_ends_in_exactly_one(checkout, hook):
    checkout.hook(hook, 'if mkdir "$HOME/once"; then exec sleep 100; fi')
    checkout.script(team(attempt(GOOD)))
    process = checkout.spawn("pytest", "--agent-implement", SPEC)
    eventually(lambda: "sleep 100" in checkout.running())
    process.kill()
    eventually(lambda: not checkout.running(), 5)
    assert checkout.is_green(checkout.run("agentloop", "resume"))
    assert checkout.git("status", "--porcelain") == ""


def test_a_journal_that_can_grow_no_more_leaves_a_resumable_run(checkout):
    checkout.script(team(attempt(BAD), attempt(GOOD)))
    checkout.env["PYTHONDONTWRITEBYTECODE"] = "1"

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16_000, 16_000))

    ended = checkout.run("pytest", "--agent-implement", SPEC, preexec_fn=small_disk)
    assert (ended.code, "disk is full" in ended.output) == (2, True)
    assert checkout.is_green(checkout.run("agentloop", "resume"))


def test_an_edit_between_the_verdict_and_the_commit_is_tested(checkout):
    flow = (
        "from pytest_agentloop.api import workflow\n\n@workflow\ndef slow(run):\n    run.agent('coder', 'Add cents.')\n"
    )
    flow += "    assert run.tests().passed\n    run.gate('Commit?')\n    run.commit('Add cents')\n"
    checkout.save({"slow.py": flow})
    checkout.script({"coder": [attempt(GOOD)]})
    assert checkout.run("agentloop", "run", "slow.py").code == 2
    checkout.put({MODULE: module(GOOD).replace("title", "upper")})
    assert checkout.run("agentloop", "approve").code == 1
    assert checkout.head() == checkout.before[0]
    assert checkout.text(MODULE) == START.replace("title", "upper")


def test_a_run_resumes_after_its_checkout_has_moved(checkout):
    assert checkout.implement(team(attempt(GOOD)), "--agent-review").code == 2
    os.rename(checkout.root, checkout.folder / "moved")
    checkout.root = checkout.folder / "moved"
    assert checkout.is_green(checkout.run("agentloop", "approve"))
