"""What the plugin itself costs. The model is scripted, so no row says anything about coding skill."""

import argparse
import asyncio
import contextlib
import importlib.util
import itertools
import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.checkout import PROGRAMS, Checkout
from tests.service import done, use
from tests.shop import BAD, GOOD, SPEC, attempt, saves, team

from . import libraries, peers

IMPLEMENT = ("pytest", "--agent-implement", SPEC)
FLOW = "from pytest_agentloop.api import workflow\n\n@workflow\ndef flow(run):\n    "


@contextlib.contextmanager
def fresh(make=lambda folder: Checkout(folder).with_shop()):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(make(Path(folder))) as checkout:
        yield checkout


def timed(checkout, *command, code=0):
    """Also leaves the peak memory of the process that was started, in MB, in `checkout.peak`."""
    began, process, checkout.peak = time.monotonic(), checkout.spawn(*command), 0
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        checkout.peak = max(checkout.peak, watched.memory_info().rss / 1e6)
        time.sleep(0.001 if time.monotonic() - began < 1 else 0.02)
    seconds, ended = time.monotonic() - began, checkout.wait(process)
    assert ended.code == code, ended.output[-3000:]
    return seconds


def one_repair(checkout, delay=0.0):
    checkout.script(team(attempt(BAD), attempt(GOOD)), delay)
    return timed(checkout, *IMPLEMENT)


def sent(checkout):
    return sum(heard.uncached for heard in checkout.service.heard) / 1000


def idle():
    with fresh() as checkout:
        pairs = [timed(checkout, "pytest") / timed(checkout, "pytest", "-p", "no:agentloop") for _ in range(31)]
    yield "Plain pytest with the plugin / without", statistics.median(pairs)


def tiny():
    with fresh() as checkout:
        yield "Tiny project, one repair: wall / three replies of 3 s", one_repair(checkout, delay=3) / 9
        yield "Tiny project: uncached KB", sent(checkout)
    tests = "import pytest, shop\n\n@pytest.mark.parametrize('n', range(1, 201))\n"
    tests += "def test_many(n):\n    assert shop.cents(f'{n},000') == n * 100_000\n"
    with fresh() as checkout:
        checkout.script(team(attempt(BAD), attempt(GOOD), tests=tests))
        timed(checkout, *IMPLEMENT)
        yield "Feedback for 200 failures with one cause: KB", len(checkout.service.of("coder")[1].latest) / 1000


def ours(checkout, spec, path, edits, tests):
    coder = [[use("edit_file", path=path, old=old, new=new), done()] for old, new in edits]
    checkout.script({"planner": [[done(spec)]], "tester": [saves(tests)], "coder": coder})
    return ["pytest", "--agent-implement", spec]


def suite():
    """`padded` is a stub. Each wrong attempt fails the new tests in another way."""
    path, spec = "more_itertools/more.py", "Implement padded(iterable, fillvalue=None, n=None, next_multiple=False)."
    tests = (
        "from more_itertools import padded\n\n\ndef test_pads():\n    assert list(padded('a', 0, 3)) == ['a', 0, 0]\n"
    )
    for repairs, agent in itertools.product((1, 3), (ours, peers.aider, peers.mini_swe_agent)):
        with fresh(lambda folder: libraries.fetch("more-itertools", folder)) as checkout:
            plain, text = timed(checkout, "pytest"), checkout.text(path)
            (node,) = libraries.defining(text, "padded")
            right = "".join(text.splitlines(keepends=True)[slice(*libraries.span(node))])
            signature = right.splitlines(keepends=True)[0]
            stub, *wrong = (
                f"{signature}    {body}\n"
                for body in ["raise NotImplementedError", *(f"return [{n}]" for n in range(repairs))]
            )
            checkout.save({path: text.replace(right, stub)})
            edits = list(itertools.pairwise([stub, *wrong, right]))
            wall = timed(checkout, *agent(checkout, spec, path, edits, {"tests/test_padded.py": tests}))
            assert checkout.text(path) == text, "the agent did not reach the right code"
            name = f"more-itertools, {repairs} {'repair' if repairs == 1 else 'repairs'}, {agent.__name__}"
            yield f"{name}: wall / one plain run of {plain:.1f} s", wall / plain
            yield f"{name}: uncached KB", sent(checkout)


def files():
    walls = {}
    for number in (2_000, 20_000):
        with fresh() as checkout:
            checkout.settings(pytest='pythonpath = ["."]\ntestpaths = ["tests"]')
            checkout.save(
                {f"lib/g{n % 211}/unit{n}.py": f"def job{n}():\n    return {n}\n" * 15 for n in range(number)}
            )
            walls[number], kilobytes = one_repair(checkout), sent(checkout)
    yield "Wall among 20,000 source files / among 2,000", walls[20_000] / walls[2_000]
    yield "20,000 source files: uncached KB", kilobytes
    with fresh() as checkout:
        checkout.settings(pytest='pythonpath = ["."]\ntestpaths = ["tests"]')
        checkout.put({f"dump/{n % 100}/{n}.csv": f"{n}," * 1000 for n in range(30_000)})
        yield "One repair beside 30,000 untracked files of 170 MB: s", one_repair(checkout)
        yield "  supervisor MB", checkout.peak


def warm():
    if not importlib.util.find_spec("pandas"):
        yield "Warm rounds: install pandas to measure them", float("nan")
        return
    with fresh() as checkout:
        checkout.save({"tests/conftest.py": "import pandas\n"})
        one_repair(checkout, delay=1)
        events = map(json.loads, (checkout.results / "journal.jsonl").read_text().splitlines())
        rounds = [event["seconds"] for event in events if event.get("name") == "round"]
        cold = statistics.median(timed(checkout, "pytest") for _ in range(5))
    yield "pandas project: a fresh pytest process / a warm round", cold / statistics.median(rounds)


def many_tests():
    body = "".join(f"def test_{n}():\n    assert {n} + 1\n\n" for n in range(250))
    with fresh() as checkout:
        checkout.save({f"tests/test_part{n}.py": body for n in range(200)})
        timed(checkout, "pytest", "--collect-only", "-qq")
        plain = timed(checkout, "pytest")
        yield f"50,000 tests, one repair: wall / one plain run of {plain:.0f} s", one_repair(checkout) / plain
        yield "  supervisor MB", checkout.peak
        yield "  status: s", timed(checkout, "agentloop", "status")


def over_mcp(checkout, tool, **arguments):
    from mcp import Client, StdioServerParameters

    async def call():
        env = {**checkout.env, "ANTHROPIC_BASE_URL": checkout.service.url}
        server = StdioServerParameters(command=str(PROGRAMS / "agentloop"), args=["mcp"], env=env, cwd=checkout.root)
        async with Client(server) as client:
            await client.list_tools()
            began = time.monotonic()
            assert not (await client.call_tool(tool, arguments)).is_error
            return time.monotonic() - began

    return asyncio.run(call())


def interfaces():
    with fresh() as checkout:
        yield "One repair with instant replies, through pytest: s", one_repair(checkout)
        for name, run in {
            "the CLI": lambda: timed(checkout, "agentloop", "run", "implement", f"--arg=spec={SPEC}"),
            "MCP": lambda: over_mcp(checkout, "workflow_run", name="implement", args={"spec": SPEC}, wait=True),
        }.items():
            checkout.git("reset", "--quiet", "--hard", "HEAD~")
            checkout.script(team(attempt(BAD), attempt(GOOD)))
            yield f"  through {name}: s", run()
        first = checkout.results
        for number in range(497):
            shutil.copytree(first, first.with_name(f"20200101-000000-{number:04x}"))
        yield "500 stored runs, list: s", timed(checkout, "agentloop", "list")
        yield "  status: s", timed(checkout, "agentloop", "status")
        yield "  list over MCP: s", over_mcp(checkout, "workflow_list")
        checkout.git("reset", "--quiet", "--hard", "HEAD~")
        yield "  one more run: s", one_repair(checkout)


def workflows():
    with fresh() as checkout:
        checkout.save({"long.py": FLOW + "[run.step('add', sum, [n]) for n in range(10_000)]\n    run.gate('Go?')\n"})
        yield "10,000 steps: s", timed(checkout, "agentloop", "run", "long.py", code=2)
        yield "  status: s", timed(checkout, "agentloop", "status")
        yield "  resume: s", timed(checkout, "agentloop", "approve")
        checkout.save(
            {"wide.py": FLOW + "run.parallel(*(lambda n=n: run.agent('a', str(n)) for n in range(100)), limit=20)"}
        )
        checkout.script({}, delay=1)
        yield "100 agents, 20 at a time: wall / five replies of 1 s", timed(checkout, "agentloop", "run", "wide.py") / 5
        yield "  supervisor MB", checkout.peak


GROUPS = {group.__name__: group for group in (idle, tiny, suite, files, warm, many_tests, interfaces, workflows)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", action="append", choices=list(GROUPS), help="Default: all.")
    for group in parser.parse_args().group or GROUPS:
        for label, value in GROUPS[group]():
            print(f"{label:<80} {value:8.2f}", flush=True)
