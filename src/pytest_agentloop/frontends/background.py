"""Starts a run in a process that outlives this one."""

import json
import subprocess
import sys
from typing import Any

from ..errors import UsageError


def detach(arguments: dict[str, Any]) -> str:
    """Takes the arguments of an `agentloop` verb, and returns the run's id once it has started."""
    command = [sys.executable, "-P", "-m", "pytest_agentloop.frontends.executing"]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True)
    assert process.stdin
    assert process.stdout
    with process.stdin, process.stdout:
        process.stdin.write(json.dumps(arguments).encode() + b"\n")  # A spec may be too long for a command line.
        process.stdin.flush()
        output = process.stdout.read().decode(errors="replace").strip()
    try:
        return str(json.loads(output.rpartition("\n")[2])["run_id"])
    except (ValueError, KeyError, TypeError):
        process.wait()
        raise UsageError(output) from None
