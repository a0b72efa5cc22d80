"""Runs and workflows of the release that wrote journal format 1.

Each file in format1/ holds what one real run of that release left in the checkout, with /project for its path.
"""

import json
from pathlib import Path

from .shop import BAD, GOOD, MODULE, NEW_TEST, SPEC, START, TEST_FILE, attempt, module, team

RELEASED_IMPLEMENT = """from pytest_agentloop.api import Run, Spec, workflow
from pytest_agentloop.workflows.loop import Loop
from pytest_agentloop.workflows.message import commit_message
from pytest_agentloop.workflows.tester import Tester


@workflow(needs_model=True)
def mine(run: Run, spec: Spec) -> None:
    run.aim(spec)
    plan = run.parallel(lambda: run.agent("planner", f"# Spec\\n{spec}"), run.survey)[0].text
    run.aim(plan)
    run.handoff("planner-to-coder--contract.md", plan)
    task = f"# Spec\\n{spec}\\n\\n# Contract\\n{plan}"
    tester = Tester(run, task)
    tests, draft = run.parallel(tester.write, lambda: run.agent("coder", task, apply=False))
    tester.land(tests)
    tester.check_red()
    Loop(run, tester).until_green(draft)
    run.commit(commit_message(spec, plan))
"""


def restore(checkout, name):
    files = json.loads((Path(__file__).parent / f"format1/{name}.json").read_text())
    checkout.put({path: text.replace('"/project', f'"{checkout.root}') for path, text in files.items()})
    return checkout.results.name


def test_a_finished_run_is_listed_shown_and_followed_up(checkout):
    run_id = restore(checkout, "finished")
    checkout.save()
    journal = (checkout.results / "journal.jsonl").read_bytes()
    (listed,) = json.loads(checkout.call("agentloop", "list", "--json").output)
    assert (listed["run_id"], listed["status"], listed["files"]) == (run_id, "passed", [MODULE, TEST_FILE])
    shown = checkout.call("agentloop", "watch")
    assert (shown.code, "final run: 3 passed" in shown.output) == (0, True)

    tests = NEW_TEST.replace("== 325", "== 3.25").replace("== 120050", "== 1200.5")
    dollars = attempt('return float(price.lstrip("$").replace(",", ""))')
    ended = checkout.implement(team(dollars, tests=tests), f"--agent-continue={run_id}", spec="cents returns dollars.")
    assert checkout.is_green(ended, "from shop import cents; assert cents('2') == 2")
    assert "FIRST-SUMMARY" in checkout.service.of("coder")[0].everything
    assert (checkout.root / "results" / run_id / "journal.jsonl").read_bytes() == journal


def test_cancel_takes_a_killed_run_out_of_the_checkout(checkout):
    restore(checkout, "killed")
    checkout.put({MODULE: "# mine\n" + checkout.text(MODULE)})
    assert checkout.status()["status"] == "interrupted"

    assert checkout.call("agentloop", "cancel").code == 0
    assert checkout.text(MODULE) == "# mine\n" + START
    assert checkout.git("status", "--porcelain") == f" M {MODULE}"
    assert BAD in (checkout.results / "change.patch").read_text()
    assert (checkout.service.heard, checkout.leftovers()) == ([], [])


def test_a_killed_run_resumes_and_pays_for_no_reply_twice(checkout):
    checkout.script({"coder": [attempt(GOOD)]})
    restore(checkout, "killed")

    assert checkout.is_green(checkout.call("agentloop", "resume"))
    assert [heard.agent for heard in checkout.service.heard] == ["coder", "challenger"]
    assert checkout.summary["requests"] == 5
    assert (checkout.text(MODULE), checkout.git("status", "--porcelain")) == (module(GOOD), "")


def test_a_run_that_was_killed_just_after_its_commit_is_finished_without_another(checkout):
    run_id, parent = restore(checkout, "finished"), checkout.head()
    journal = checkout.results / "journal.jsonl"
    records = [json.loads(line) for line in journal.read_text().splitlines()]
    last = [record["kind"] for record in records].index("committing")
    records[last]["parent"] = parent
    journal.write_text("".join(json.dumps(record) + "\n" for record in records[: last + 1]))
    (checkout.results / "summary.json").unlink()
    checkout.script({})
    # That release committed from an index of its own, and updated the user's afterwards.
    checkout.git("add", "--all")
    checkout.git("commit", "--quiet", f"--message=Add cents\n\nAgentloop-Run: {run_id}")
    checkout.git("read-tree", parent)

    assert checkout.call("agentloop", "resume").code == 0
    assert (checkout.status()["commit"], checkout.git("rev-parse", "HEAD~")) == (checkout.head(), parent)
    assert (checkout.git("status", "--porcelain"), checkout.service.heard) == ("", [])


def test_approval_finishes_a_waiting_run_with_the_tests_as_edited_in_the_checkout(checkout):
    checkout.script({})
    restore(checkout, "waiting")
    edited = NEW_TEST.replace("3.25", "4.25").replace("325", "425")
    checkout.put({TEST_FILE: edited})

    assert checkout.is_green(checkout.call("agentloop", "approve"))
    assert checkout.git("show", f"HEAD:{TEST_FILE}") == edited.rstrip()
    assert [heard.agent for heard in checkout.service.heard] == ["challenger"]
    assert checkout.git("status", "--porcelain") == ""


def test_a_copy_of_the_released_loop_still_runs(checkout):
    checkout.save({".agentloop/workflows/mine.py": RELEASED_IMPLEMENT})
    checkout.script(team(attempt(BAD), attempt(GOOD)))
    assert checkout.is_green(checkout.call("agentloop", "run", "mine", f"--arg=spec={SPEC}"))
