"""Starts a run in a process that outlives this one."""

import contextlib
import json
import subprocess
import sys
from typing import Any

from ..errors import UsageError


def detach(words: list[str], args: dict[str, Any] | None = None) -> str:
    """Takes the words of an `agentloop` command, and a workflow's arguments. Returns the id of the started run."""
    command = [sys.executable, "-P", "-m", "pytest_agentloop.frontends.background"]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True)
    assert process.stdin
    assert process.stdout
    with process.stdin, process.stdout:
        # A spec may be too long for a command line.
        process.stdin.write(json.dumps([words, args or {}]).encode() + b"\n")
        process.stdin.flush()
        printed = []
        for line in process.stdout:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                return str(json.loads(line)["run_id"])
            printed.append(line)
    process.wait()
    raise UsageError(b"".join(printed).decode(errors="replace").strip())


def _detached() -> int:
    from . import cli

    words, args = json.loads(sys.stdin.readline())
    arguments = cli.parse(words)
    vars(arguments).update(args=args, verbose=0, quiet=1, color="no", background=False, detached=True)
    try:
        return int(arguments.handler(arguments))
    except UsageError as error:
        print(error)
        return 4


if __name__ == "__main__":
    raise SystemExit(_detached())
