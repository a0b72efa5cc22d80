"""Kills real runs at seeded random moments, and checks that `resume` or `cancel` loses nothing."""

import argparse
import contextlib
import json
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.checkout import Checkout, eventually
from tests.service import done, use
from tests.shop import BAD, GOOD, MODULE, SPEC, START, TEST_FILE, addition, module, saves, team

HELD_OUT = {"tests/test_more.py": "from shop import cents\n\n\ndef test_more():\n    assert cents('9,000') == 900000\n"}
REPAIR = [use("edit_file", path=MODULE, old=BAD, new=GOOD), done()]
SIGNALS = [signal.SIGKILL] * 6 + [signal.SIGTERM, signal.SIGINT]


@contextlib.contextmanager
def dirty_checkout():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Checkout(Path(folder)).with_shop()) as checkout:
        checkout.hook("pre-commit", "sleep 0.05")
        checkout.put({"NOTES.md": "staged\n"})
        checkout.git("add", "NOTES.md")
        checkout.put({MODULE: "# unstaged\n" + START, "todo.txt": "untracked\n"})
        checkout.script(team(addition(BAD), REPAIR, hold_out=[saves(HELD_OUT)]), delay=0.05)
        yield checkout


def events(checkout):
    journals = list(checkout.root.glob("results/*/journal.jsonl"))
    return journals[0].read_bytes().split(b"\n")[:-1] if journals else []


def kill_once(seed, length):
    """The moment is an event of the journal plus a delay, which spreads kills over the run whatever its pace."""
    rng = random.Random(seed)
    after, delay, number, cancel = rng.randrange(length), rng.expovariate(25), rng.choice(SIGNALS), rng.random() < 0.3
    with dirty_checkout() as checkout:
        status = checkout.git("status", "--porcelain")
        process = checkout.spawn("pytest", "--agent-implement", SPEC)
        while len(events(checkout)) <= after and process.poll() is None:
            time.sleep(0.002)
        time.sleep(delay)
        if process.poll() is not None:
            return "missed"
        process.send_signal(number)
        checkout.wait(process, 20)
        eventually(lambda: not checkout.running(), 5)
        answered = sum(json.loads(line).get("name") == "ask" for line in events(checkout))
        asked = len(checkout.service.heard)
        if cancel and checkout.head() == checkout.before[0]:
            assert checkout.run("agentloop", "cancel").code == 0
            assert checkout.snapshot() == checkout.before
            return f"{number.name}, then cancel"
        assert checkout.is_green(checkout.run("agentloop", "resume"))
        assert checkout.committed() == {MODULE, TEST_FILE, *HELD_OUT}
        assert checkout.git("show", f"HEAD:{MODULE}") == module(GOOD).rstrip()
        assert checkout.text(MODULE) == "# unstaged\n" + module(GOOD)
        assert (checkout.git("status", "--porcelain"), checkout.text("todo.txt")) == (status, "untracked\n")
        assert len(checkout.service.heard) - asked == 5 - answered, "a finished call was paid for again"
        return f"{number.name}, then resume"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="The first seed.")
    arguments = parser.parse_args()
    with dirty_checkout() as checkout:
        assert checkout.is_green(checkout.run("pytest", "--agent-implement", SPEC))
        length = len(events(checkout))

    def outcome(seed):
        try:
            return kill_once(seed, length)
        except AssertionError as error:
            print(f"seed {seed}, line {error.__traceback__.tb_next.tb_lineno}: {error}", flush=True)
            return "LOST"

    tally, seed = Counter(), arguments.seed
    with ThreadPoolExecutor(2) as pool:
        while due := arguments.kills - (tally.total() - tally["missed"]):
            tally.update(pool.map(outcome, range(seed, seed + due)))
            seed += due
    for name, times in sorted(tally.items()):
        print(f"{times:4} {name}")
    print(f"{arguments.kills} kills, {tally['LOST']} with something lost")
    return bool(tally["LOST"])


if __name__ == "__main__":
    raise SystemExit(main())
