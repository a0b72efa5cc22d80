"""Kills real runs at seeded random moments, and checks that `resume` or `cancel` loses nothing."""

import argparse
import contextlib
import json
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.checkout import DELIVERY_MOMENTS, Checkout, eventually
from tests.service import done, use
from tests.shop import BAD, GOOD, MODULE, SPEC, START, TEST_FILE, addition, module, team

REPAIR = [use("edit_file", path=MODULE, old=BAD, new=GOOD), done()]
REQUESTS = 5  # The planner, the tester, the coder twice, and the challenger.
SIGNALS = [signal.SIGKILL] * 6 + [signal.SIGTERM, signal.SIGINT]
OTHER_FILE, OTHER_TEXT = "CHANGES.md", "From the other run.\n"
OTHER_WORKFLOW = f"""from pytest_agentloop.api import workflow

@workflow
def other(run):
    run.write({OTHER_FILE!r}, {OTHER_TEXT!r})
    run.commit("Start a changelog")
"""
IMPLEMENT = f"--agent-implement={SPEC}"


@contextlib.contextmanager
def dirty_checkout():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Checkout(Path(folder)).with_shop()) as checkout:
        checkout.hook("pre-commit", "sleep 0.05")
        checkout.put({"NOTES.md": "staged\n", "../other.py": OTHER_WORKFLOW})
        checkout.git("add", "NOTES.md")
        checkout.put({MODULE: "# unstaged\n" + START, "todo.txt": "untracked\n"})
        checkout.script(team(addition(BAD), REPAIR), delay=0.05)
        yield checkout


def events(results):
    return [json.loads(line) for line in (results / "journal.jsonl").read_bytes().split(b"\n")[:-1]]


def kill_once(seed, length):
    """The moment is one inside delivery, or an event of the journal plus a delay, whatever the run's pace."""
    rng = random.Random(seed)
    after, delay, number = rng.randrange(length), rng.expovariate(25), rng.choice(SIGNALS)
    moment = rng.choice(list(DELIVERY_MOMENTS)) if rng.random() < 0.25 else None
    cancels, has_company = rng.random() < 0.3, rng.random() < 0.2
    with dirty_checkout() as checkout:
        status = checkout.git("status", "--porcelain")
        process = checkout.spawn_doomed(moment, number, IMPLEMENT) if moment else checkout.spawn("pytest", IMPLEMENT)
        eventually(lambda: list(checkout.root.glob("results/*/journal.jsonl")), 600)
        results = checkout.results
        other = checkout.spawn("agentloop", "run", "../other.py") if has_company else None
        if not moment:
            while len(events(results)) <= after and process.poll() is None:
                time.sleep(0.01)
            time.sleep(delay)
            if process.poll() is not None:
                assert process.returncode == 0, process.log.read_text()
                return []
            process.send_signal(number)
        checkout.wait(process, 600)
        if other:
            ended = checkout.wait(other, 600)
            assert ended.code == 0, ended.output
        eventually(lambda: not checkout.running())

        has_landed = results.name in checkout.git("log")
        verb = "cancel" if cancels and not has_landed else "resume"
        recover(checkout, results, verb)
        check_files(checkout, status, has_ours=verb == "resume", has_others=has_company)
        where = f"in delivery, {moment}" if moment else "at a random moment"
        return [number.name, f"then {verb}", where, *["beside another run"] * has_company]


def recover(checkout, results, verb):
    answered = sum(event.get("name") == "ask" for event in events(results))
    asked = len(checkout.service.heard)
    ended = checkout.call("agentloop", verb, results.name)
    assert ended.code == 0, ended.output
    due = REQUESTS - answered if verb == "resume" else 0
    assert len(checkout.service.heard) - asked == due, f"a finished call was paid for again\n{ended.output}"
    assert checkout.leftovers() == []


def check_files(checkout, status, *, has_ours, has_others):
    start, code = checkout.before[0], module(GOOD) if has_ours else START
    committed = [MODULE, TEST_FILE] * has_ours + [OTHER_FILE] * has_others
    assert checkout.git("diff", "--name-only", start, "HEAD").split() == sorted(committed)
    assert int(checkout.git("rev-list", "--count", f"{start}..HEAD")) == has_ours + has_others
    assert checkout.git("show", f"HEAD:{MODULE}") == code.rstrip()
    assert checkout.git("status", "--porcelain") == status
    assert checkout.text(MODULE) == "# unstaged\n" + code
    assert (checkout.git("show", ":NOTES.md"), checkout.text("todo.txt")) == ("staged", "untracked\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="The first seed.")
    arguments = parser.parse_args()
    with dirty_checkout() as checkout:
        assert checkout.is_green(checkout.call("pytest", IMPLEMENT))
        length = len(events(checkout.results))

    tally, kills, seed = Counter(), 0, arguments.seed
    while kills < arguments.kills:
        try:
            labels = kill_once(seed, length)
        except AssertionError:
            traceback.print_exc()
            labels = ["LOST"]
        print(f"seed {seed}: {', '.join(labels) or 'the run was over first'}", flush=True)
        tally.update(labels)
        kills, seed = kills + bool(labels), seed + 1
    for name, times in sorted(tally.items()):
        print(f"{times:4} {name}")
    print(f"{kills} kills, {tally['LOST']} with something lost")
    return bool(tally["LOST"])


if __name__ == "__main__":
    raise SystemExit(main())
