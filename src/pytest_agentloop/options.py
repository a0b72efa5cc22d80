"""The command-line options, defined once for pytest and for the `agentloop` command."""

from collections.abc import Callable
from typing import Any

PREFIX = "--agent-"
# The guards against source that games its tests. Only a person can waive one.
GAMING = ("equality", "tampering", "test-awareness", "inline-tests")

_FLAG: dict[str, Any] = {"action": "store_true", "default": None}

MODES: dict[str, dict[str, Any]] = {
    "implement": {"metavar": "SPEC", "help": "Have agents write tests and code for SPEC, and commit when green."},
    "spec-file": {"metavar": "PATH", "help": "Like --agent-implement, with the spec read from a file."},
    "fix": {**_FLAG, "help": "Make the session's failing tests pass. Plain pytest if none fails."},
    "refactor": {"metavar": "SPEC", "help": "Change the code as SPEC says and keep the suite green."},
    "verify": {"metavar": "BASE", "help": "Judge the working tree against its merge base with BASE. Needs no model."},
    "workflow": {"metavar": "NAME", "help": "Run a named workflow, or the one in a Python file."},
    "resume": {"metavar": "RUN", "help": "Continue a run ('last' for the latest) with its own arguments."},
}
STARTING: dict[str, dict[str, Any]] = {
    "arg": {"metavar": "KEY=VALUE", "action": "append", "help": "An argument of the workflow. May be repeated."},
    "continue": {"metavar": "RUN", "help": "Follow up on a run ('last' for the latest), reusing its agents."},
    "review": {**_FLAG, "help": "Wait for approval of the tests before any source changes."},
    "require-tests": {**_FLAG, "help": "With --agent-verify: fail if source changed and no new test shows it."},
}
OVERRIDES: dict[str, dict[str, Any]] = {
    "max-retries": {"metavar": "N", "type": int, "help": "Repairs after the first draft."},
    "model": {"metavar": "ID", "help": "The model for every agent."},
    "max-cost": {"metavar": "USD", "type": float, "help": "Stop once the run has cost this much."},
    "no-commit": {**_FLAG, "help": "Leave a green change uncommitted."},
    "keep": {**_FLAG, "help": "Leave a failed run's best attempt in the tree, uncommitted."},
    "allow-test-changes": {
        "metavar": "GLOB",
        "action": "append",
        "help": "Approve beforehand changes to these existing tests and settings. May be repeated.",
    },
    "allow-existing-failures": {**_FLAG, "help": "Excuse tests that failed before the run too, and list them."},
    "allow-install": {**_FLAG, "help": "Approve beforehand installing the dependencies that the coder declares."},
    "waive": {
        "metavar": "GUARD",
        "action": "append",
        "choices": GAMING,
        "help": f"Accept code that is meant to look like a cheat to this guard: {', '.join(GAMING)}.",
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
