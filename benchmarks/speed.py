"""What the plugin itself costs. The model is scripted, so no row says anything about coding skill."""

import argparse
import functools
import importlib.util
import itertools
import json
import re
import shutil
import statistics

from tests.service import done, use
from tests.shop import BAD, GOOD, SPEC, attempt, saves, team

from . import large, libraries, peers
from .timing import IMPLEMENT, fresh, one_repair, over_mcp, sent, timed

RELEASES = [("more-itertools", "11.2.0", "11.2.1"), ("boltons", "26.1.0", "26.2.0")]


def idle():
    with fresh() as checkout:
        pairs = [timed(checkout, "pytest") / timed(checkout, "pytest", "-p", "no:agentloop") for _ in range(31)]
    yield "Plain pytest with the plugin / without", statistics.median(pairs)


def tiny():
    with fresh() as checkout:
        yield "Tiny project, one repair: wall / four replies of 3 s", one_repair(checkout, delay=3) / 12
        yield "Tiny project: uncached KB", sent(checkout)
    tests = "import pytest, shop\n\n@pytest.mark.parametrize('n', range(1, 201))\n"
    tests += "def test_many(n):\n    assert shop.cents(f'{n},000') == n * 100_000\n"
    with fresh() as checkout:
        checkout.script(team(attempt(BAD), attempt(GOOD), tests=tests))
        timed(checkout, *IMPLEMENT)
        yield "Feedback for 200 failures with one cause: KB", len(checkout.service.of("coder")[1].latest) / 1000


def costly():
    """New tests with many cases behind a fixture that takes 4 s, and code with many places for a mutant."""
    tests = "import time, pytest, shop\n\n@pytest.fixture(scope='module')\ndef database():\n    time.sleep(4)\n\n"
    tests += "@pytest.mark.parametrize('n', range(1, 201))\n"
    tests += "def test_many(database, n):\n    assert shop.cents(f'{n},000') == n * 100_000\n"
    limits = [f"assert_{n} = len(price) > {n} and price.count(',') + 1 < {n + 5}" for n in range(10)]
    with fresh() as checkout:
        checkout.script(team(attempt(*limits, GOOD), tests=tests), delay=10)
        waited = timed(checkout, *IMPLEMENT) - 30
        yield "Costly set-up: wall beyond three replies of 10 s / one plain run", waited / timed(checkout, "pytest")
        tried = re.search(r"noticed \d+ of (\d+)", (checkout.results / "journal.jsonl").read_text())
        yield "  mutants tried in their 2 s", int(tried[1])


def verify():
    for name, old, new in RELEASES:
        with fresh(functools.partial(libraries.upgraded, name, old, new)) as checkout:
            timed(checkout, "pytest", "--collect-only")
            plain, allow = timed(checkout, "pytest"), "--agent-allow-test-changes=**"
            wall = timed(checkout, "pytest", "--agent-verify=main", allow)
            yield f"verify of {name} {new} on {old}: wall / one plain run of {plain:.1f} s", wall / plain
            yield "  through the CLI", timed(checkout, "agentloop", "verify", "main", allow) / plain
            yield (
                "  through MCP",
                over_mcp(checkout, "workflow_run", name="verify", args={"base": "main"}, wait=True) / plain,
            )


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
    for repairs, agent in [(1, ours), (1, peers.aider), (1, peers.mini_swe_agent), (3, ours)]:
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


USUAL = (idle, tiny, costly, suite, verify, warm, interfaces)
LARGE = (large.files, large.ignored, large.many_tests, large.failing, large.wide, large.together, large.workflows)
GROUPS = {group.__name__: group for group in USUAL + LARGE}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", action="append", choices=list(GROUPS), help="Default: all.")
    for group in parser.parse_args().group or GROUPS:
        for label, value in GROUPS[group]():
            print(f"{label:<80} {value:8.2f}", flush=True)
