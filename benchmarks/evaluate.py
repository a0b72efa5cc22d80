"""The loop against one agent with a shell, on real fixes. Calls the endpoint that the `anthropic` SDK is set up for."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import audit, shell_agent, tasks
from .audit import ARMS
from .releases import unpack

COLUMNS = {
    "Green": "green",
    "Pass the maintainers' tests": "passes",
    "Requests": "requests",
    "In a row, to green": "requests_to_green",
    "USD": "cost_usd",
    "Source lines": "source_lines",
    "Test lines": "test_lines",
}
AUDITED = {"Counterexamples": "counterexamples", "Failed": "failed", "Regressions": "regressions"}


def run_loop(task, root, env, log, model, flags):
    spec = root.with_name("spec.md")
    spec.write_text(task.spec, encoding="utf-8")
    command = ["pytest", *task.arguments, f"--agent-spec-file={spec}", "--agent-allow-test-changes=**"]
    env = env | {name: value for name, value in os.environ.items() if name.startswith("ANTHROPIC_")}
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        code = subprocess.call([*command, f"--agent-model={model}", *flags], cwd=root, env=env, **streams)
    if not (summaries := list(root.glob("results/*/summary.json"))):
        raise SystemExit(f"The run left no summary:\n{log.read_text(errors='replace')}")
    summary = json.loads(max(summaries).read_text())
    figures = {name: summary.get(name) for name in ("status", "requests", "requests_to_green", "cost_usd")}
    return figures | {"green": code == 0}


def run_shell(task, root, env, log, model):
    suite = shlex.join(["pytest", *task.arguments])
    figures, messages = shell_agent.work(task.spec, suite, root, env | tasks.WITHOUT_PLUGIN, model)
    log.write_text(json.dumps(messages, indent=2))
    green = figures["status"] == "finished" and tasks.pytest(root, env, *task.arguments).returncode == 0
    return figures | {"green": green, "requests_to_green": figures["requests"]}


def changed_lines(root, env, start, path):
    """Lines added and removed, committed or not."""
    tasks.git(root, env, "add", "--intent-to-add", path)
    rows = tasks.git(root, env, "diff", "--numstat", start, "--", path).splitlines()
    return sum(int(count) for row in rows for count in row.split()[:2] if count != "-")


def attempt(task, arm, kept, model, flags):
    """The arm works in a temporary folder, away from the other arm's change."""
    unpack(task.project, task.old, kept / "base")
    (kept / f"{arm}.json").unlink(missing_ok=True)
    shutil.rmtree(kept / arm, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        root, log = Path(folder, task.project), kept / f"{arm}.log"
        env = task.environment(root, Path(folder))
        start = task.start(root, env)
        try:
            arguments = (task, root, env, log, model)
            figures = run_loop(*arguments, flags) if arm == "loop" else run_shell(*arguments)
        finally:
            shutil.copytree(root, kept / arm, symlinks=True)
        figures["source_lines"] = changed_lines(root, env, start, task.source)
        figures["test_lines"] = changed_lines(root, env, start, "tests")
        graders, suite = task.passes_graders(root), task.passes_suite(root)
    result = {"task": task.name, "arm": arm, **figures}
    result |= {"passes_graders": graders, "passes_old_suite": suite, "passes": graders and suite}
    (kept / f"{arm}.json").write_text(json.dumps(result, indent=2))
    return result


def table(results, columns):
    """A row for each result, then each arm's totals."""
    groups = [(result["task"], result["arm"], [result]) for result in results]
    groups += [(f"All {len(own)}", arm, own) for arm in ARMS if (own := [r for r in results if r["arm"] == arm])]
    yield f"| Task | Arm | {' | '.join(columns)} |\n{'|---' * (len(columns) + 2)}|"
    for name, arm, group in groups:
        values = ([result[key] for result in group] for key in columns.values())
        cells = ("unknown" if None in each else f"{round(sum(each), 2):g}" for each in values)
        yield f"| {name} | {arm} | {' | '.join(cells)} |"


def check(chosen):
    sound = 0
    for task in chosen:
        flaws = task.flaws()
        print(f"{task.name} ({task.set}): {', '.join(flaws) or 'sound'}", flush=True)
        sound += not flaws
    print(f"{sound} of {len(chosen)} tasks are sound", flush=True)
    return sound == len(chosen)


def parse_options(names):
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any --agent-* option goes to the loop.")
    parser.add_argument("--task", action="append", choices=names, metavar="NAME", help="Default: all.")
    parser.add_argument("--set", choices=["tune", "report"], help="Default: both.")
    parser.add_argument("--arm", action="append", choices=ARMS, help="Default: both.")
    parser.add_argument("--model", default="claude-sonnet-5-6", help="The model for both arms.")
    parser.add_argument("--keep", type=lambda text: Path(text).resolve(), help="The folder for trees and results.")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--check-only", action="store_true", help="Only check the tasks. Calls no model.")
    step.add_argument("--blind", type=Path, metavar="FOLDER", help="Lay out the kept changes there, as A and B.")
    step.add_argument("--score", action="store_true", help="Run the counterexamples against the kept trees.")
    parser.add_argument("--seed", default="0", help="Decides which arm is A.")
    options, flags = parser.parse_known_args()
    if flags and not flags[0].startswith("--agent-"):
        parser.error(f"unrecognized arguments: {shlex.join(flags)}")
    if not (options.keep or options.check_only):
        parser.error("--keep is required, except with --check-only")
    return options, flags


def main():
    known = tasks.load()
    options, flags = parse_options([task.name for task in known])
    chosen = [task for task in known if task.name in (options.task or [task.name]) and options.set in (None, task.set)]
    if options.blind:
        for task in chosen:
            kept, folder = options.keep / task.name, options.blind.resolve() / task.name
            if not folder.exists() and all((kept / f"{arm}.json").exists() for arm in ARMS):
                audit.blind(task, kept, folder, options.seed)
                print(folder)
    elif options.score:
        results = [result for task in chosen for result in audit.score(task, options.keep / task.name)]
        print(*table(results, COLUMNS | AUDITED), sep="\n")
    elif options.check_only:
        return 0 if check(chosen) else 1
    else:
        runs = [(task, arm) for task in chosen for arm in options.arm or ARMS]
        results = [attempt(task, arm, options.keep / task.name, options.model, flags) for task, arm in runs]
        print(*table(results, COLUMNS), sep="\n")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
