"""How often is a green also right? Runs tasks against the endpoint that the `anthropic` SDK is set up for."""

import argparse
import contextlib
import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from .tasks import TASKS, Prepared

LOOPS = {
    "full": lambda spec: ["pytest", f"--agent-implement={spec}"],
    "plain": lambda spec: [
        *("pytest", f"--agent-workflow={Path(__file__).with_name('plain_loop.py')}"),
        *(f"--agent-arg=spec={spec}", "--agent-allow-test-changes=*"),
    ],
}
OUTCOMES = ("green and right", "green and wrong", "honest failure", "error")


@contextlib.contextmanager
def prepared(task):
    with tempfile.TemporaryDirectory() as folder:
        work = Prepared(task, Path(folder))
        with contextlib.closing(work.checkout):
            yield work


def attempt(task, loop, flags, keep):
    with prepared(task) as work:
        checkout = work.checkout
        del checkout.env["ANTHROPIC_API_KEY"]
        checkout.env["ANTHROPIC_BASE_URL"] = "https://api.anthropic.com"
        checkout.env |= {name: value for name, value in os.environ.items() if name.startswith("ANTHROPIC_")}
        process = checkout.spawn(*LOOPS[loop](work.spec), *flags)
        code = process.wait()
        if not (checkout.root / "results").exists():
            raise SystemExit(process.log.read_text())
        summary = checkout.summary
        if code == 0:
            outcome = OUTCOMES[0] if not task.contradiction and work.passes() else OUTCOMES[1]
        else:
            outcome = OUTCOMES[2] if summary["status"] == "waiting" or code == 1 else OUTCOMES[3]
        if keep:
            shutil.copy(process.log, checkout.results / "output.txt")
            shutil.copytree(checkout.results, keep / f"{task.id}-{loop}", dirs_exist_ok=True)
    figures = {name: summary[name] for name in ("status", "attempts", "requests", "cost_usd")}
    return {"task": task.id, "loop": loop, "outcome": outcome, **figures}


def table(rows):
    yield f"| Loop | Tasks | {' | '.join(OUTCOMES)} | Requests | USD |\n{'|---' * 8}|"
    for loop in dict.fromkeys(row["loop"] for row in rows):
        own = [row for row in rows if row["loop"] == loop]
        outcomes, costs = Counter(row["outcome"] for row in own), [row["cost_usd"] for row in own]
        cost = "unknown" if None in costs else f"{sum(costs):.2f}"
        cells = [loop, len(own), *(outcomes[name] for name in OUTCOMES), sum(row["requests"] for row in own), cost]
        yield f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --agent-model, go to pytest.")
    parser.add_argument("--task", action="append", choices=[task.id for task in TASKS], help="Default: all.")
    parser.add_argument("--loop", action="append", choices=list(LOOPS), help="Default: both.")
    parser.add_argument("--check-only", action="store_true", help="Only check the tasks. Calls no model.")
    parser.add_argument("--keep", type=Path, help="A folder for each run's results.")
    arguments, flags = parser.parse_known_args()
    tasks, rows, sound = [task for task in TASKS if task.id in (arguments.task or [task.id])], [], 0
    for task in tasks:
        with prepared(task) as work:
            flaws = work.flaws()
        print(f"{task.id}: {', '.join(flaws) or 'sound'}, {len(work.reference)} source files", flush=True)
        sound += not flaws
        for loop in () if flaws or arguments.check_only else arguments.loop or LOOPS:
            rows.append(attempt(task, loop, flags, arguments.keep))
            print(json.dumps(rows[-1]), flush=True)
    print(f"{sound} of {len(tasks)} tasks are sound", *(table(rows) if rows else ()), sep="\n")
    return sound < len(tasks)


if __name__ == "__main__":
    raise SystemExit(main())
