"""Replays the replies that `evaluate --keep FOLDER` recorded, each as slowly as a model would write it."""

import argparse
import contextlib
import json
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.service import Service

from . import evaluate, tasks

FIRST_TOKEN_SECONDS = 2
BYTES_A_SECOND = 300
MODEL = "claude-sonnet-5-6"


def loop_replies(kept):
    journal = max(kept.glob("loop/results/*/journal.jsonl"))
    for event in map(json.loads, journal.read_text("utf-8").splitlines()):
        if event.get("name") == "ask":
            yield event["result"]["agent"], event["result"]["reply"]


def shell_replies(kept):
    for message in json.loads((kept / "shell.log").read_text("utf-8")):
        if message["role"] == "assistant":
            yield "shell", message["content"]


def slowly(blocks, spans):
    """Notes in `spans` when the model was at work."""

    def reply(heard):
        began = time.monotonic()
        time.sleep(FIRST_TOKEN_SECONDS + len(json.dumps(blocks)) / BYTES_A_SECOND)
        spans.append((began, time.monotonic()))
        return blocks

    return reply


def covered(spans):
    """Seconds in which at least one reply was being written."""
    total = reached = 0
    for began, ended in sorted(spans):
        total += max(0, ended - max(began, reached))
        reached = max(reached, ended)
    return total


def replay(task, arm, kept):
    script, spans = defaultdict(list), []
    for agent, blocks in loop_replies(kept) if arm == "loop" else shell_replies(kept):
        script[agent].append(slowly([block for block in blocks if block["type"] != "thinking"], spans))
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Service(script)) as service:
        os.environ.update(ANTHROPIC_BASE_URL=service.url, ANTHROPIC_API_KEY="dummy")
        root, log = Path(folder, task.project), Path(folder, "log")
        env = task.environment(root, Path(folder))
        task.start(root, env)
        began = time.monotonic()
        if arm == "loop":
            figures = evaluate.run_loop(task, root, env, log, MODEL, [])
        else:
            figures = evaluate.run_shell(task, root, env, log, MODEL)
        wall = time.monotonic() - began
    return f"| {task.name} | {arm} | {figures['green']} | {wall:.0f} | {wall - covered(spans):.0f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", action="append", help="Default: each that both arms have run.")
    options = parser.parse_args()
    print("| Task | Arm | Green | Wall, s | Of that, with no reply under way |\n|---|---|---|---|---|")
    for task in tasks.load():
        kept = options.folder / task.name
        is_recorded = all((kept / f"{arm}.json").exists() for arm in evaluate.ARMS)
        if is_recorded and task.name in (options.task or [task.name]):
            for arm in evaluate.ARMS:
                print(replay(task, arm, kept), flush=True)
