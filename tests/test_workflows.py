"""Named workflows, control from another terminal, and MCP."""

import asyncio
import json
import shutil
import textwrap
import threading
from pathlib import Path

import pytest

from pytest_agentloop.api import workflow
from pytest_agentloop.testing import ScriptedModel, call, resume_workflow, run_workflow

from .checkout import PROGRAMS, eventually
from .service import done
from .shop import GOOD, MODULE, OLD_TEST, attempt, module, saves

EXAMPLES = Path(__file__).parents[1] / "examples"
HEADER = "from pytest_agentloop.api import workflow\n\n"


def test_the_review_example_fans_out_within_its_limit_and_waits(checkout):
    shutil.copy(EXAMPLES / "workflows/review.py", checkout.folder)
    busy, most, pair = [], [], threading.Barrier(2, timeout=60)

    def reviewer(heard):
        busy.append(heard)
        most.append(len(busy))
        pair.wait()
        busy.pop()
        return [done(json.dumps({"problems": ["cents is missing"] * (f"in {MODULE}" in heard.everything)}))]

    checkout.script({"reviewer": [[done("not JSON")], *[reviewer] * 6], "coder": [attempt(GOOD)]})
    modules = json.dumps([MODULE, *"abcde"])
    ended = checkout.call("agentloop", "run", "../review.py", f"--arg=modules={modules}", "--arg=at_once=2")
    assert (ended.code, max(most)) == (2, 2)
    assert "- shop.py: cents is missing" in ended.output
    assert checkout.is_green(checkout.call("agentloop", "approve"))
    assert len(checkout.service.of("reviewer")) == 7


def flow(checkout, body):
    checkout.put({"../flow.py": f"{HEADER}@workflow\ndef flow(run):\n{textwrap.indent(textwrap.dedent(body), '    ')}"})
    return "agentloop", "run", "../flow.py"


def test_an_edited_script_repeats_only_what_changed_and_forgets_what_it_dropped(checkout):
    body = "run.agent('first', 'One.')\nrun.write('a.txt', 'a')\nrun.gate('Go?')\n"
    checkout.script({})
    assert checkout.is_red(checkout.call(*flow(checkout, body)), 2)
    flow(checkout, body.replace("a.txt", "other.txt"))
    assert checkout.is_red(checkout.call("agentloop", "approve"), 2)
    assert checkout.call("agentloop", "approve").code == 0
    assert [path.name for path in checkout.root.glob("*.txt")] == ["other.txt"]
    assert len(checkout.service.heard) == 1


def test_each_commit_delivers_and_a_step_works_in_the_run_s_folder(checkout):
    body = """
        run.write("CHANGES.md", "one\\n")
        run.commit("First")
        run.write("CHANGES.md", "one\\ntwo\\n")
        run.step("shout", lambda: (run.folder / "LOUD.md").write_text((run.folder / "CHANGES.md").read_text().upper()))
        run.gate("Again?")
        run.commit("Second")
    """
    assert checkout.call(*flow(checkout, body)).code == 2
    assert (checkout.text("CHANGES.md"), checkout.committed()) == ("one\n", {"CHANGES.md"})

    assert checkout.call("agentloop", "approve").code == 0
    assert checkout.git("log", "-3", "--format=%s").split() == ["Second", "First", "Before"]
    assert (checkout.text("LOUD.md"), checkout.git("status", "--porcelain")) == ("ONE\nTWO\n", "")
    assert checkout.summary["files"] == ["CHANGES.md", "LOUD.md"]


def test_a_branch_that_clashes_with_another_runs_again_on_top_of_it(checkout):
    body = """
        def retitle(word):
            run.write("NOTES.md", run.read("NOTES.md").replace("# ", f"# {word} "))

        run.parallel(lambda: retitle("tea"), lambda: retitle("green"), lambda: run.write("other.txt", "apart"))
    """
    assert checkout.call(*flow(checkout, body)).code == 0
    assert (checkout.text("NOTES.md"), checkout.text("other.txt")) == ("# green tea shop\n", "apart")


def test_an_approved_test_that_changes_again_needs_approval_again(checkout):
    versions = [OLD_TEST.replace('== "Tea:"', weaker) for weaker in ('!= "tea"', '!= "coffee"')]
    checkout.script({"tester": [saves({"tests/test_label.py": version}) for version in versions]})
    assert checkout.call(*flow(checkout, "run.agent('tester', 'One.')\nrun.agent('tester', 'Two.')\n")).code == 2
    assert checkout.is_red(checkout.call("agentloop", "approve"), 2)
    assert "coffee" in checkout.summary["gate"]["detail"]


def test_a_waiting_run_blocks_no_other_and_lands_on_top_of_it(checkout):
    body = "run.write(f'{run.id}.txt', 'mine')\nrun.gate('Go?')\nrun.commit(run.id)\n"
    assert [checkout.call(*flow(checkout, body)).code for _ in range(2)] == [2, 2]
    first, second = sorted(path.name for path in (checkout.root / "results").iterdir())
    assert [checkout.call("agentloop", "approve", run_id).code for run_id in (second, first)] == [0, 0]
    assert checkout.git("log", "-2", "--format=%s").split() == [first, second]
    assert (checkout.git("status", "--porcelain"), checkout.leftovers()) == ("", [])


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
    ended = checkout.call("agentloop", "run", "flow", *args)
    assert (ended.code, message in ended.output, "Traceback" in ended.output) == (4, True, False), ended.output


def test_a_background_run_is_watched_and_listed(checkout):
    release = checkout.folder / "release"
    waits = f"import os, time\nwhile not os.path.exists({str(release)!r}):\n    time.sleep(0.05)\n"
    checkout.script({})
    command = flow(checkout, f"{waits}run.write({MODULE!r}, {module(GOOD)!r})\nrun.commit('Add cents')\n")
    started = checkout.call(*command, "--background")
    assert (started.code, checkout.status()["status"]) == (0, "running")
    watcher = checkout.spawn("agentloop", "watch")
    release.touch()
    assert checkout.is_green(checkout.wait(watcher))
    assert "whole suite: 1 passed" in checkout.call("agentloop", "status").output
    probe = "from pytest_agentloop.frontends import cli; import sys; cli.main(['list']); cli.main(['status'])"
    listed = checkout.run(
        "python", "-c", f"{probe}; assert not {{'anthropic', 'pytest', 'pydantic'}} & set(sys.modules)"
    )
    assert (listed.code, checkout.results.name in listed.output) == (0, True), listed.output


def test_a_live_run_is_cancelled_in_mid_request(checkout):
    cancelling, release = [], threading.Event()

    def slow(heard):
        cancelling.append(checkout.spawn("agentloop", "cancel"))
        release.wait(120)
        return [done()]

    checkout.script({"slow": [slow]})
    ended = checkout.call(*flow(checkout, "run.write('a.txt', 'a')\nrun.agent('slow', 'Think.')\n"))
    release.set()
    assert checkout.is_red(ended, 2)
    assert (checkout.wait(*cancelling).code, checkout.summary["status"], checkout.leftovers()) == (0, "cancelled", [])


def test_a_run_from_pytest_is_paused_and_resumed_over_mcp(checkout):
    from mcp import Client, StdioServerParameters  # Here, or each worker would spend a second on it.

    checkout.script({})
    progress, reached, release = [], checkout.folder / "reached", checkout.folder / "release"
    body = f"""
        import os, time

        def wait():
            open({str(reached)!r}, "a").write("once")
            while not os.path.exists({str(release)!r}):
                time.sleep(0.05)

        run.step("wait", wait)
        run.write("usage.md", "cents")
        run.commit("Add usage")
    """
    process = checkout.spawn("pytest", f"--agent-workflow={flow(checkout, body)[-1]}")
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
            eventually(reached.exists)
            await client.call_tool("workflow_pause", {})
            await asyncio.sleep(0.3)
            release.touch()
            assert (process.wait(120), checkout.status()["status"]) == (2, "paused")
            await client.call_tool("workflow_resume", {"wait": True}, progress_callback=hear)
            return (await client.call_tool("workflow_list", {})).structured_content

    (run,) = asyncio.run(drive())["runs"]
    assert (run["status"], run["commit"]) == ("passed", checkout.head())
    assert "whole suite: 1 passed" in progress
    assert reached.read_text() == "once"


def test_users_can_test_a_workflow_with_the_scripted_model(checkout, monkeypatch):
    monkeypatch.setenv("HOME", str(checkout.home))

    @workflow
    def summarise(run, name: str):
        text = run.agent("reader", f"Summarise {name}.").text
        run.gate("Save it?", text)
        run.write("summary.txt", text)

    model = ScriptedModel({"reader": [[call("finish", summary="It labels.")]]})
    assert run_workflow(summarise, checkout.root, model, name=MODULE).gate["detail"] == "It labels."
    assert resume_workflow(summarise, checkout.root, model, approve=True).status == "passed"
    assert checkout.text("summary.txt") == "It labels."


def test_cancel_takes_back_a_kept_attempt_except_what_a_person_has_committed(checkout):
    body = """
        from pytest_agentloop.api import Failed
        run.write("wanted.txt", "a")
        run.write("unwanted.txt", "b")
        raise Failed("Half done.")
    """
    assert checkout.call(*flow(checkout, body), "--keep").code == 1
    checkout.git("add", "wanted.txt")
    checkout.git("commit", "--quiet", "--message=Mine")
    assert checkout.git("status", "--porcelain") == "?? unwanted.txt"

    assert checkout.call("agentloop", "cancel").code == 0
    assert (checkout.git("status", "--porcelain"), checkout.text("wanted.txt")) == ("", "a")


def test_a_workflow_that_ends_on_failing_tests_fails(checkout):
    checkout.script({})
    assert checkout.is_red(checkout.call(*flow(checkout, "run.write('shop.py', '')\nrun.tests()\n")))
