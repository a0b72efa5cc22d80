"""The groups of `speed` that measure large inputs."""

import os
import time

from tests.shop import BAD, GOOD, MODULE, attempt, module, saves

from .timing import fresh, one_repair, sent, timed

FLOW = "from pytest_agentloop.api import workflow\n\n@workflow\ndef flow(run):\n    "
ONLY_TESTS = 'pythonpath = ["."]\ntestpaths = ["tests"]'


def files():
    walls = {}
    for number in (2_000, 20_000):
        with fresh() as checkout:
            checkout.settings(pytest=ONLY_TESTS)
            checkout.save(
                {f"lib/g{n % 211}/unit{n}.py": f"def job{n}():\n    return {n}\n" * 15 for n in range(number)}
            )
            walls[number], kilobytes = one_repair(checkout, delay=3), sent(checkout)
    yield "Replies of 3 s: wall among 20,000 source files / among 2,000", walls[20_000] / walls[2_000]
    yield "20,000 source files: uncached KB", kilobytes
    with fresh() as checkout:
        checkout.settings(pytest=ONLY_TESTS)
        checkout.put({f"dump/{n % 100}/{n}.csv": f"{n}," * 1000 for n in range(30_000)})
        yield "One repair beside 30,000 untracked files of 170 MB: s", one_repair(checkout)
        yield "  MB", checkout.peak


def many_tests():
    body = "".join(f"def test_{n}():\n    assert {n} + 1\n\n" for n in range(250))
    with fresh() as checkout:
        checkout.save({f"tests/test_part{n}.py": body for n in range(200)})
        timed(checkout, "pytest", "--collect-only", "-qq")
        plain = timed(checkout, "pytest")
        yield f"50,000 tests, one repair: wall / one plain run of {plain:.0f} s", one_repair(checkout) / plain
        yield "  MB", checkout.peak
        yield "  status: s", timed(checkout, "agentloop", "status")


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
        yield "  MB", checkout.peak


def ignored():
    with fresh() as checkout:
        checkout.settings(pytest=ONLY_TESTS)
        checkout.put({".git/info/exclude": "data/\n"})
        checkout.put({f"data/{n % 300}/{n}.bin": os.urandom(10_000) for n in range(100_000)})
        yield "One repair beside 100,000 ignored files of 1 GB: s", one_repair(checkout)
        yield "  MB", checkout.peak
        yield "  sandboxes and snapshots left", len(checkout.leftovers())


def failing():
    body = "".join(f"def test_{n}():\n    assert shop.cents('{n},000') == {n}00_000\n\n" for n in range(1, 101))
    with fresh() as checkout:
        checkout.save({MODULE: module(BAD)} | {f"tests/test_{n}.py": f"import shop\n\n{body}" for n in range(20)})
        plain = timed(checkout, "pytest", code=1)
        checkout.script({"coder": [attempt(GOOD)]})
        wall = timed(checkout, "pytest", "--agent-fix")
        yield f"Fixing 2,000 failing tests: wall / one failing plain run of {plain:.0f} s", wall / plain
        yield "  MB", checkout.peak


def wide():
    walls = {}
    for number in (500, 5_000):
        with fresh() as checkout:
            rates = "".join(f"def rate{n}(price):\n    return price * {n}\n\n" for n in range(number))
            checkout.save({"rates.py": rates})
            checkout.script({"coder": [saves({"rates.py": rates.replace("return ", "return 1 * ")})]})
            walls[number] = timed(checkout, "pytest", "--agent-refactor", "Multiply by one in rates.py.")
    yield "Refactoring 5,000 lines: wall / that of 500", walls[5_000] / walls[500]
    with fresh() as checkout:
        checkout.save({f"lib/unit{n}.py": f"NUMBER = {n}\n" for n in range(500)})
        checkout.script({"coder": [saves({f"lib/unit{n}.py": f"NUMBER = {n} + 0\n" for n in range(500)})]})
        yield "Refactoring and committing 500 files: s", timed(checkout, "pytest", "--agent-refactor", "Add zero.")


def together():
    with fresh() as checkout:
        checkout.save({"one.py": FLOW.replace("(run)", "(run, n)") + "run.write(f'{n}.md', n)\n    run.commit(n)\n"})
        alone, began = timed(checkout, "agentloop", "run", "one.py", "--arg=n=first"), time.monotonic()
        runs = [checkout.spawn("agentloop", "run", "one.py", f"--arg=n=note{n}") for n in range(4)]
        assert [checkout.wait(run).code for run in runs] == [0] * 4
        yield f"Four runs that commit, at once: wall / one of {alone:.1f} s", (time.monotonic() - began) / alone
