"""Named workflows, control from another terminal, and MCP."""

import asyncio
import json
import shutil
import threading
import time
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from pytest_agentloop.api import workflow
from pytest_agentloop.testing import ScriptedModel, call, resume_workflow, run_workflow
from pytest_agentloop.workflows import implement

from .checkout import PROGRAMS, eventually
from .service import done
from .shop import BAD, GOOD, MODULE, NEW_TEST, SPEC, TEST_FILE, attempt, team

EXAMPLES = Path(__file__).parents[1] / "examples"
HEADER = "from pytest_agentloop.api import workflow\n\n"


def step_names(checkout):
    events = map(json.loads, (checkout.results / "journal.jsonl").read_text().splitlines())
    return sorted(event["name"] for event in events if event["kind"] == "step")


def test_a_copy_of_implement_takes_the_same_steps(checkout):
    checkout.save(
        {".agentloop/workflows/mine.py": Path(implement.__file__).read_text().replace("def implement", "def mine")}
    )
    assert checkout.is_green(checkout.implement(team(attempt(BAD), attempt(GOOD))))
    built_in = step_names(checkout)
    checkout.git("reset", "--quiet", "--hard", "HEAD~")
    checkout.script(team(attempt(BAD), attempt(GOOD)))
    assert checkout.is_green(checkout.run("agentloop", "run", "mine", "--arg", f"spec={SPEC}"))
    assert step_names(checkout) == built_in


def test_the_review_example_fans_out_within_its_limit_and_waits(checkout):
    shutil.copy(EXAMPLES / "workflows/review.py", checkout.folder)
    busy, most = [], []

    def reviewer(heard):
        busy.append(heard)
        most.append(len(busy))
        time.sleep(0.2)
        busy.pop()
        return [done(json.dumps({"problems": ["cents is missing"] * (f"in {MODULE}" in heard.everything)}))]

    checkout.script({"reviewer": [[done("not JSON")], *[reviewer] * 6], "coder": [attempt(GOOD)]})
    modules = json.dumps([MODULE, *"abcde"])
    ended = checkout.run("agentloop", "run", "../review.py", f"--arg=modules={modules}", "--arg=at_once=2")
    assert (ended.code, max(most)) == (2, 2)
    assert "- shop.py: cents is missing" in ended.output
    assert checkout.is_green(checkout.run("agentloop", "approve"))
    assert len(checkout.service.of("reviewer")) == 7


def test_an_edited_script_repeats_only_what_changed_and_undoes_what_it_dropped(checkout):
    flow = (
        HEADER + "@workflow\ndef flow(run):\n    run.agent('first', 'One.')\n"
        "    run.write('a.txt', 'a')\n    run.gate('Go?')\n"
    )
    checkout.save({".agentloop/workflows/flow.py": flow})
    checkout.script({})
    assert checkout.run("pytest", "--agent-workflow=flow").code == 2
    checkout.put({".agentloop/workflows/flow.py": flow.replace("a.txt", "b.txt")})
    assert checkout.run("agentloop", "approve").code == 2
    assert [path.name for path in checkout.root.glob("*.txt")] == ["b.txt"]
    assert len(checkout.service.heard) == 1


def test_a_plugin_supplies_a_workflow_and_a_model_and_hears_events(checkout):
    plugin = (
        HEADER
        + """from pytest_agentloop.testing import ScriptedModel, call

@workflow
def greet(run, times: int = 1):
    "Say hello."
    run.gate("Go?")
    run.note(run.agent("greeter", "Hi.").text * times)

def pytest_agentloop_workflows():
    return [greet]

def pytest_agentloop_model(settings):
    return ScriptedModel({"greeter": [[call("finish", summary="ho")]]})

def pytest_agentloop_event(event):
    print("heard", event["kind"])
"""
    )
    checkout.put({"ours.py": plugin})
    checkout.settings(pytest='pythonpath = ["."]\naddopts = "-p ours"')
    assert "greet [times=1]\n    Say hello." in checkout.run("agentloop", "workflows").output
    assert checkout.run("agentloop", "run", "greet", "--arg=times=3").code == 2
    ended = checkout.run("agentloop", "approve")
    assert (ended.code, "hohoho" in ended.output, "heard ended" in ended.output) == (0, True, True)


@pytest.mark.parametrize(
    ("body", "args", "message"),
    [
        ("def flow(:\n", [], "flow.py:3: SyntaxError"),
        ("import absent\n", [], "flow.py:3: ModuleNotFoundError"),
        ("@workflow\ndef flow(run):\n    run.agnet('a', 'b')\n", [], "flow.py:5: AttributeError"),
        ("@workflow\ndef flow(run, n: int):\n    pass\n", ["--arg=n=many"], "Bad argument n"),
        ("@workflow\ndef flow(run, name):\n    pass\n", ["--arg=nmae=x", "--background"], "Did you mean name?"),
    ],
    ids=["syntax", "import", "at-run-time", "type", "name"],
)
def test_a_broken_workflow_is_misuse_with_a_place(checkout, body, args, message):
    checkout.save({".agentloop/workflows/flow.py": HEADER + body})
    ended = checkout.run("agentloop", "run", "flow", *args)
    assert (ended.code, message in ended.output, "Traceback" in ended.output) == (4, True, False), ended.output


def test_reviewed_tests_are_committed_as_the_person_left_them(checkout):
    assert checkout.implement(team(attempt(GOOD)), "--agent-review").code == 2
    checkout.put({TEST_FILE: NEW_TEST.replace("3.25", "4.25").replace("325", "425")})
    assert checkout.is_green(checkout.run("agentloop", "approve"))
    assert "425" in checkout.git("show", f"HEAD:{TEST_FILE}")


def test_a_background_run_is_watched_listed_and_excludes_others(checkout):
    release = threading.Event()
    checkout.script(team(lambda heard: (release.wait(30), attempt(GOOD))[1]))
    started = checkout.run("agentloop", "run", "implement", f"--arg=spec={SPEC}", "--background")
    assert (started.code, checkout.status()["status"]) == (0, "running")
    assert checkout.run("pytest", "--agent-fix").code == 4
    watcher = checkout.spawn("agentloop", "watch")
    release.set()
    assert checkout.is_green(checkout.wait(watcher))
    assert "final run: 3 passed" in checkout.run("agentloop", "status").output
    probe = "from pytest_agentloop.frontends import cli; import sys; cli.main(['list']); cli.main(['status'])"
    listed = checkout.run(
        "python", "-c", f"{probe}; assert not {{'anthropic', 'pytest', 'git', 'pydantic'}} & set(sys.modules)"
    )
    assert (listed.code, checkout.results.name in listed.output) == (0, True), listed.output


def test_a_live_run_is_cancelled_in_mid_request(checkout):
    release = threading.Event()
    checkout.script(team(attempt(BAD), lambda heard: (release.wait(30), attempt(GOOD))[1]))
    process = checkout.spawn("pytest", "--agent-implement", SPEC)
    eventually(lambda: len(checkout.service.of("coder")) == 2)
    assert checkout.run("agentloop", "cancel").code == 0
    assert checkout.is_red(checkout.wait(process, 5), 2)
    release.set()


def test_a_run_from_pytest_is_paused_and_resumed_over_mcp(checkout):
    release, progress = threading.Event(), []
    checkout.script(team(lambda heard: (release.wait(30), attempt(GOOD))[1]))
    process = checkout.spawn("pytest", "--agent-implement", SPEC)
    env = {**checkout.env, "ANTHROPIC_BASE_URL": checkout.service.url}
    server = StdioServerParameters(command=str(PROGRAMS / "agentloop"), args=["mcp"], env=env, cwd=checkout.root)

    async def hear(done, total, message):
        progress.append(message)

    async def drive():
        async with Client(server) as client:
            assert (
                "Did you mean implement?"
                in (await client.call_tool("workflow_run", {"name": "implemnt"})).content[0].text
            )
            eventually(lambda: checkout.service.of("coder"))
            await client.call_tool("workflow_pause", {})
            await asyncio.sleep(0.3)
            release.set()
            assert (process.wait(30), checkout.status()["status"]) == (2, "paused")
            await client.call_tool("workflow_resume", {"wait": True}, progress_callback=hear)
            return (await client.call_tool("workflow_list", {})).structured_content

    (run,) = asyncio.run(drive())["runs"]
    assert (run["status"], run["commit"]) == ("passed", checkout.head())
    assert "final run: 3 passed" in progress
    assert len(checkout.service.of("coder")) == 1


def test_users_can_test_a_workflow_with_the_scripted_model(checkout):
    @workflow
    def summarise(run, name: str):
        text = run.agent("reader", f"Summarise {name}.").text
        run.gate("Save it?", text)
        run.write("summary.txt", text)

    model = ScriptedModel({"reader": [[call("finish", summary="It labels.")]]})
    assert run_workflow(summarise, checkout.root, model, name=MODULE).gate["detail"] == "It labels."
    assert resume_workflow(summarise, checkout.root, model, approve=True).status == "passed"
    assert checkout.text("summary.txt") == "It labels."


def test_a_workflow_that_ends_on_failing_tests_fails(checkout):
    flow = "@workflow\ndef flow(run):\n    run.write('shop.py', '')\n"
    flow += "    if run.tests().passed:\n        run.commit('Empty')\n"
    checkout.save({"flow.py": HEADER + flow})
    checkout.script({})
    assert checkout.is_red(checkout.run("agentloop", "run", "flow.py"))
