"""The command-line options, defined once for pytest and for the `agentloop` command."""

from collections.abc import Callable
from typing import Any

PREFIX = "--agent-"
# The guards against source that games its tests. Only a person can waive one.
GAMING = ("equality", "tampering", "test-awareness", "inline-tests")

_FLAG: dict[str, Any] = {"action": "store_true", "default": None}

MODES: dict[str, dict[str, Any]] = {
    "implement": {
        "metavar": "SPEC",
        "help": "Have agents write tests and code for SPEC, in plain words, and commit. Needs ANTHROPIC_API_KEY.",
    },
    "spec-file": {"metavar": "PATH", "help": "Like --agent-implement, with the spec read from a file."},
    "fix": {**_FLAG, "help": "Make your failing tests pass, and commit. Plain pytest if none fails."},
    "refactor": {"metavar": "SPEC", "help": "Change the code as SPEC says and keep the tests passing."},
    "verify": {
        "metavar": "BASE",
        "help": "Check changes since the git revision BASE for failures, weakened tests and cheating. Needs no key.",
    },
    "workflow": {"metavar": "NAME", "help": "Run a named workflow, or the one in a Python file."},
    "resume": {
        "metavar": "RUN",
        "help": "Resume a stopped run ('last' for the latest), with the pytest arguments that it started with.",
    },
}
NEED_A_MODEL = ("implement", "spec-file", "fix", "refactor")
STARTING: dict[str, dict[str, Any]] = {
    "arg": {"metavar": "KEY=VALUE", "action": "append", "help": "An argument of the workflow. May be repeated."},
    "continue": {"metavar": "RUN", "help": "Give a new spec to the agents of an earlier run ('last' for the latest)."},
    "review": {**_FLAG, "help": "Wait for your approval of the new tests before the code is tried."},
    "require-tests": {**_FLAG, "help": "When verifying, fail if code changed and no new test depends on the change."},
}
OVERRIDES: dict[str, dict[str, Any]] = {
    "max-retries": {"metavar": "N", "type": int, "help": "How often the code may be repaired. The default is 10."},
    "model": {"metavar": "ID", "help": "The model for every agent."},
    "max-cost": {"metavar": "USD", "type": float, "help": "Stop once the run has cost this much. The default is 5."},
    "no-commit": {**_FLAG, "help": "Write a passing change to your files, uncommitted."},
    "keep": {**_FLAG, "help": "Write a failed run's best attempt to your files, uncommitted."},
    "allow-test-changes": {
        "metavar": "GLOB",
        "action": "append",
        "help": "Approve changes to old tests and test settings in these files, as in 'tests/**'. May be repeated.",
    },
    "allow-existing-failures": {**_FLAG, "help": "Excuse tests that fail without the change too, and list them."},
    "allow-install": {**_FLAG, "help": "Approve beforehand installing the dependencies that the change declares."},
    "waive": {
        "metavar": "GUARD",
        "action": "append",
        "choices": GAMING,
        "help": f"Accept what one check for cheating finds, if the code is meant that way: {', '.join(GAMING)}.",
    },
}
ALL = {**MODES, **STARTING, **OVERRIDES}


def dest(name: str) -> str:
    return "agent_" + name.replace("-", "_")


def declare(add: Callable[..., object], options: dict[str, dict[str, Any]], *prefixes: str) -> None:
    for name, details in options.items():
        add(*(prefix + name for prefix in prefixes or [PREFIX]), dest=dest(name), **details)


def given(namespace: object, options: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The options that were set, by name."""
    return {name: value for name in options if (value := getattr(namespace, dest(name), None)) is not None}
