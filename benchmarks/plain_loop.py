"""The evaluation's baseline: one agent edits whatever it likes, pytest reruns, and exit 0 is green."""

import subprocess

from pytest_agentloop.api import Failed, workflow

INSTRUCTIONS = "You are a coding agent. Implement the task, with tests. pytest is run after you finish, and must pass."


@workflow(keep=True, needs_model=True)
def plain_loop(run, spec: str):
    run.aim(spec)
    listing = run.step("list", lambda: subprocess.check_output(["git", "ls-files", "*test*"], text=True).split())
    prompt = spec
    for _ in range(run.settings.max_retries + 1):
        run.agent("plain", prompt, instructions=INSTRUCTIONS, writes="source and tests", files=listing)
        session = run.tests().session
        if session.status == 0:
            return
        prompt = session.output[-8000:]
    raise Failed("Out of retries.")
