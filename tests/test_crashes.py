"""Stopping at any moment, and going on. benchmarks/kills.py tries many more moments."""

import resource
import shutil
import signal
import threading

import pytest

from .checkout import eventually
from .shop import BAD, GOOD, MODULE, NEW_TEST, SPEC, START, TEST_FILE, addition, attempt, module, team

IMPLEMENT = f"--agent-implement={SPEC}"


def test_resume_asks_only_what_was_unanswered(checkout):
    reached, released = threading.Event(), threading.Event()
    checkout.script(team(addition(BAD), lambda heard: (reached.set(), released.wait(60), attempt(GOOD))[2]))
    process = checkout.spawn("pytest", IMPLEMENT)
    assert reached.wait(120)
    process.send_signal(signal.SIGINT)
    assert checkout.is_red(checkout.wait(process), 2)
    released.set()

    assert checkout.status()["status"] == "interrupted"
    assert checkout.is_green(checkout.call("agentloop", "resume"))
    assert [len(checkout.service.of(agent)) for agent in ("planner", "tester", "coder")] == [1, 1, 3]


def test_a_kill_during_tests_leaves_no_process_and_cancel_leaves_no_sandbox(checkout):
    checkout.put({"todo.txt": "mine"})
    lingers = "subprocess.run(['sleep', '100'], start_new_session=True)"
    source = f"import os, subprocess\nos.remove('todo.txt')\n{lingers}\n"
    process = checkout.spawn("pytest", checkout.committing({MODULE: source}))
    eventually(lambda: "sleep 100" in checkout.running())
    process.kill()
    eventually(lambda: not checkout.running())

    assert checkout.snapshot() == checkout.before
    assert checkout.call("agentloop", "cancel").code == 0
    assert checkout.leftovers() == []
    assert checkout.call("agentloop", "resume").code == 4


@pytest.mark.parametrize("moment", ["before the branch", "after the branch"])
def test_a_kill_in_delivery_ends_in_exactly_one_commit(checkout, moment):
    doomed = checkout.spawn_doomed(moment, signal.SIGKILL, checkout.committing({MODULE: module(GOOD)}))
    assert checkout.wait(doomed).code == -signal.SIGKILL
    assert checkout.is_green(checkout.call("agentloop", "resume"))
    assert (checkout.git("status", "--porcelain"), checkout.leftovers()) == ("", [])


def test_what_a_run_had_no_time_to_remove_goes_at_the_next_resume(checkout):
    checkout.put({"../idle.py": "from pytest_agentloop.api import workflow\n\n@workflow\ndef idle(run):\n    pass\n"})
    assert checkout.call("agentloop", "run", "../idle.py").code == 0
    run_id = checkout.results.name
    checkout.put({f".git/agentloop/runs/{run_id}/HEAD": "", f"../home/.local/state/agentloop/{run_id}-0000/lock": ""})
    assert (checkout.call("agentloop", "resume").code, checkout.leftovers()) == (0, [])


def test_cancel_undoes_half_a_delivery_and_keeps_later_edits(checkout):
    two_files = checkout.committing({MODULE: module(GOOD), "usage.md": "cents\n"})
    checkout.wait(checkout.spawn_doomed("between two files", signal.SIGKILL, two_files))
    assert (checkout.text(MODULE), (checkout.root / "usage.md").exists()) == (module(GOOD), False)
    checkout.put({MODULE: "# mine\n" + module(GOOD), ".git/index.lock": ""})
    blocked = checkout.call("agentloop", "cancel")
    assert (blocked.code, "index.lock" in blocked.output) == (4, True)

    (checkout.root / ".git/index.lock").unlink()
    assert checkout.call("agentloop", "cancel").code == 0
    assert (checkout.text(MODULE), checkout.git("status", "--porcelain")) == ("# mine\n" + START, f" M {MODULE}")


def test_a_journal_that_can_grow_no_more_leaves_a_resumable_run(checkout):
    checkout.script(team(attempt(GOOD)))
    checkout.env["PYTHONDONTWRITEBYTECODE"] = "1"

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16_000, 16_000))

    ended = checkout.run("pytest", IMPLEMENT, preexec_fn=small_disk)
    assert (ended.code, "disk is full" in ended.output) == (2, True), ended.output
    assert checkout.is_green(checkout.call("agentloop", "resume"))


def test_a_copied_checkout_cancels_and_a_moved_one_resumes_with_the_reviewed_tests(checkout):
    assert checkout.is_red(checkout.implement(team(attempt(GOOD)), "--agent-review"), 2)
    edited = NEW_TEST.replace("3.25", "4.25").replace("325", "425")
    checkout.put({f"{checkout.summary['folder']}/{TEST_FILE}": edited})
    original = checkout.root

    checkout.root = shutil.copytree(original, checkout.folder / "copied")
    assert checkout.call("agentloop", "cancel").code == 0
    assert [path.read_text() for path in checkout.results.glob("kept/tests/*")] == [edited]
    assert checkout.git("status", "--porcelain") == ""

    checkout.root = original.rename(checkout.folder / "moved")
    assert checkout.is_green(checkout.call("agentloop", "approve"))
    assert checkout.git("show", f"HEAD:{TEST_FILE}") == edited.rstrip()
    assert checkout.leftovers() == []
