"""The `agentloop` command. Each verb imports only what it needs, so that `status` and `list` are instant."""

import argparse
import contextlib
import dataclasses
import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path

from .. import folders, options
from ..errors import UsageError
from ..events import Doing, Ended
from ..reports import evidence
from ..reports.safe import for_terminal
from ..reports.summary import Summary, dollars
from ..reports.terminal import Terminal
from ..service import runs
from ..text import count

Arguments = argparse.Namespace

_ABOUT = 'Verifies changes, and controls the runs that agents make. To start one: pytest --agent-implement "<spec>"'
_EXIT_CODES = "Exit codes: 0 passed, 1 failed, 2 waiting for you or stopped, 3 a bug in the plugin, 4 misuse."
_EXCUSES = {name: options.OVERRIDES[name] for name in ("allow-test-changes", "allow-existing-failures", "waive")}


def main(argv: list[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    if not arguments.verb:
        parser().print_help()
        return 0
    try:
        return int(arguments.handler(arguments))
    except UsageError as error:
        print(f"ERROR: {for_terminal(str(error))}", file=sys.stderr)
        return 4
    except BrokenPipeError:
        return 0
    except (OSError, KeyboardInterrupt) as error:
        from . import hosting

        return hosting.stopped(error)


def parse(words: list[str]) -> Arguments:
    """What follows `--` is for pytest, if the verb starts a run."""
    end = words.index("--") if "--" in words and words[0] in ("run", "verify", "stop-hook") else len(words)
    arguments = parser().parse_args(words[:end])
    arguments.words, arguments.pytest_args = words, words[end + 1 :]
    return arguments


class _Parser(argparse.ArgumentParser):
    def exit(self, status: int = 0, message: str | None = None) -> None:  # type: ignore[override]
        super().exit(4 if status else 0, message)  # 2 would say that a run is waiting.


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="agentloop", description=_ABOUT, epilog=_EXIT_CODES)
    verbs = top.add_subparsers(dest="verb", metavar="COMMAND")

    def verb(name: str, handler: Callable[[Arguments], int], text: str, *features: str) -> argparse.ArgumentParser:
        sub = verbs.add_parser(name, help=text, description=text, epilog=_EXIT_CODES, allow_abbrev=False)
        sub.set_defaults(handler=handler, verbose=0, quiet=0, color="auto", background=False)
        if "run" in features:
            sub.add_argument("run", nargs="?", metavar="RUN", help="A run's id. The default is the latest.")
        if "json" in features:
            sub.add_argument("--json", action="store_true", help="Print JSON.")
        if "executes" in features:
            overrides = _EXCUSES if "judges" in features else options.OVERRIDES
            options.declare(sub.add_argument, overrides, "--", options.PREFIX)
            sub.add_argument("--background", action="store_true", help="Return once the run has started.")
        if "executes" in features or "displays" in features:
            sub.add_argument("-v", "--verbose", action="count", default=0, help="Show more; twice, patches too.")
            sub.add_argument("-q", "--quiet", action="count", default=0, help="Show only the outcome.")
            sub.add_argument("--color", choices=["auto", "yes", "no"], default="auto", help="Colour the output.")
        return sub

    demo = verb(
        "demo", _lazy("demo", "run"), "Watch agents implement a spec in an example project. Needs no key.", "displays"
    )
    demo.add_argument("--live", action="store_true", help="Use Claude in place of the recorded replies.")
    init = verb(
        "init", _lazy("init", "run"), "Add [tool.agentloop] to pyproject.toml, and a skill for coding assistants."
    )
    init.add_argument("--harness", action="store_true", help="Also write a planner, generator and evaluator harness.")
    run = verb("run", _lazy("executing", "run"), "Run a workflow. Arguments after -- go to pytest.", "executes")
    run.add_argument("name", metavar="NAME", help="A name from `agentloop workflows`, or a Python file.")
    options.declare(run.add_argument, options.STARTING, "--", options.PREFIX)
    text = (
        "Check your changes for failures, weakened tests and cheating. Needs no key. Arguments after -- go to pytest."
    )
    verify = verb("verify", _lazy("executing", "verify"), text, "executes", "judges")
    _declare_judging(verify)
    text = "For a coding assistant's Stop hook: verify its change, and send it back to work if that fails."
    hook = verb("stop-hook", _lazy("stop_hook", "run"), text)
    _declare_judging(hook)
    options.declare(hook.add_argument, _EXCUSES, "--", options.PREFIX)
    verb("workflows", _lazy("executing", "workflows"), "List the workflows that can be run.", "json")
    harness = verb(
        "harness", _lazy("executing", "harness"), "List the agents in harness.json, or run one or all.", "executes"
    )
    harness.add_argument("agent", nargs="?", metavar="AGENT")
    harness.add_argument("--all", action="store_true", help="Run all in turn, until their score is reached.")
    verb("status", _status, "Show a run's steps and outcome.", "run", "json")
    verb("list", _list, "List the runs.", "json")
    verb("watch", _watch, "Follow a run, and exit with its code.", "run", "displays")
    verb("pause", _pause, "Pause a run once its current step is done.", "run")
    verb("resume", _lazy("executing", "resume"), "Continue a run, repeating no finished model call.", "run", "executes")
    verb("approve", _lazy("executing", "resume"), "Say yes to what a run is asking, and continue.", "run", "executes")
    verb("reject", _lazy("executing", "resume"), "Say no to what a run is asking.", "run", "executes")
    tell = verb("tell", _lazy("executing", "tell"), "Add to a run's spec, and have it go on.", "executes")
    tell.add_argument("text", metavar="TEXT")
    tell.add_argument("run", nargs="?", metavar="RUN", help="A run's id. The default is the latest.")
    verb(
        "cancel",
        _lazy("executing", "cancel"),
        "End a run, leaving your files as they are. Its work stays in change.patch.",
        "run",
    )
    verb("mcp", _lazy("mcp_server", "run"), "Serve the workflow tools over MCP, on stdio.")
    return top


def _declare_judging(sub: argparse.ArgumentParser) -> None:
    text = (
        "The git revision that your work branched from. The default is the pull request's base, or the default branch."
    )
    sub.add_argument("base", nargs="?", metavar="BASE", help=text)
    options.declare(sub.add_argument, {"require-tests": options.STARTING["require-tests"]}, "--", options.PREFIX)


def _lazy(module: str, function: str) -> Callable[[Arguments], int]:
    def handler(arguments: Arguments) -> int:
        from ..models.sdk_process import SdkProcess

        with contextlib.closing(SdkProcess()) as arguments.sdk:
            if arguments.verb == "run" and arguments.name in options.NEED_A_MODEL and not arguments.background:
                arguments.sdk.start()  # Before our own imports, which it takes longer than.
            return int(getattr(_load(module), function)(arguments))

    return handler


def _load(module: str) -> object:
    try:
        return importlib.import_module(f"{__package__}.{module}")
    except ModuleNotFoundError as error:
        if error.name != "mcp":
            raise
        raise UsageError("The MCP server needs an extra. Install pytest-agentloop[mcp].") from None


def _status(arguments: Arguments) -> int:
    folder = folders.find_run(Path.cwd(), arguments.run)
    summary = runs.status(folder)
    if arguments.json:
        print(json.dumps(dataclasses.asdict(summary), indent=1))
        return 0
    terminal = Terminal(sys.stdout)
    terminal.say(f"{summary.workflow}, run {summary.run_id}: {summary.subject}".removesuffix(": "))
    for step in summary.steps:
        terminal.say(f"{step['at']:6.1f}s  {step['outcome']}")
    terminal.show(summary, folder, [])
    return 0


def _list(arguments: Arguments) -> int:
    summaries = runs.every(Path.cwd())
    if arguments.json:
        print(json.dumps([vars(summary) for summary in summaries]))
        return 0
    if not summaries:
        print('There are no runs yet. Start one: pytest --agent-implement "<spec>"')
        return 0
    rows = [_row("RUN", "STATUS", "WORKFLOW", "COMMIT", "COST", "ABOUT")]
    rows += [_row(s.run_id, s.status, s.workflow, (s.commit or "-")[:7], _cost(s), s.subject[:60]) for s in summaries]
    total = dollars(sum(summary.cost_usd or 0 for summary in summaries))
    unknown = ", and more at unknown prices" if any(summary.cost_usd is None for summary in summaries) else ""
    Terminal(sys.stdout).say("\n".join([*rows, f"{count(len(summaries), 'run')}, {total} in all{unknown}"]))
    return 0


def _cost(summary: Summary) -> str:
    return "?" if summary.cost_usd is None else summary.cost


def _row(run_id: str, status: str, workflow: str, commit: str, cost: str, subject: str) -> str:
    return f"{run_id:<20}  {status:<11}  {workflow:<10}  {commit:<7}  {cost:>7}  {subject}"


def _watch(arguments: Arguments) -> int:
    folder = folders.find_run(Path.cwd(), arguments.run)
    terminal, events = Terminal(sys.stdout, arguments.verbose - arguments.quiet, arguments.color), []
    for event in runs.follow(folder):
        if event:
            events.append(event)
            terminal.hear(Doing(thread=0, what=""))
            terminal.hear(event)
        else:
            terminal.hear(Doing(thread=0, what="running"))
            terminal.pulse()
    summary = runs.status(folder)
    if isinstance(events[-1], Ended):
        terminal.conclude(events, folder)
    else:
        terminal.show(summary, folder, evidence.facts(events))
    return 2 if summary.exit_code is None else summary.exit_code


def _pause(arguments: Arguments) -> int:
    summary = runs.pause(folders.find_run(Path.cwd(), arguments.run))
    print(f"Run {summary.run_id} will pause once its current step is done. Then: agentloop resume {summary.run_id}")
    return 0
