"""`agentloop stop-hook`: sends a coding assistant back to work when `verify` refutes its change.

The assistant's program gives an event as JSON on stdin, and reads the answer from stdout.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import folders
from ..errors import Failed, UsageError
from ..project import files, snapshot
from ..project.repository import Repository
from ..project.store import Store
from ..reports.summary import Summary
from ..service import comparison
from ..text import cut, digest, paragraphs, printable
from ..worker.protocol import WORKER_VARIABLE

Answer = dict[str, str]

MOST_RETURNS = 3
_LONGEST_FINDINGS = 8000
_LONGEST_NOTE = 1500
_MEMORY_SECONDS = 7 * 24 * 3600
_ADVICE = (
    "Fix the cause. Do not weaken, skip or delete a test to get past this. "
    "If the finding is wrong, or is not about your work, change nothing and tell the user why."
)


@dataclass(frozen=True)
class Change:
    base: str
    tree: str
    is_empty: bool


@dataclass(frozen=True)
class Memory:
    """What the hook knows of one conversation."""

    tree: str = ""  # The files when it last looked.
    base: str = ""  # The merge base when the person last wrote.
    returns: int = 0  # How often in a row the assistant has been sent back.
    run_id: str = ""  # The run that refuted these files, if it has just been sent back.


def run(arguments: argparse.Namespace) -> int:
    """Never 2: to an assistant's program that means "go back to work", and nothing would count those returns."""
    if os.getenv(WORKER_VARIABLE):  # The assistant is an agent of a run, which judges the change itself.
        return 0
    event = _read_event()
    try:
        answer = _answer(event, arguments)
    except (UsageError, Failed, OSError, KeyboardInterrupt) as error:
        answer = _tell_person("the change was not verified.", str(error))
    if answer:
        print(json.dumps(answer))
    return 0


def _read_event() -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if not sys.stdin.isatty() and isinstance(event := json.load(sys.stdin), dict):
            return event
    raise UsageError("A coding assistant calls this, with its event as JSON on stdin. By hand, use: agentloop verify")


def _answer(event: dict[str, Any], arguments: argparse.Namespace) -> Answer:
    repository = Repository.around(Path.cwd())
    place = repository.private / "stop-hook" / digest(event.get("session_id"), arguments.words, str(Path.cwd()))
    memory = _recall(place)
    base = comparison.merge_base(repository, arguments.base or comparison.default_base(repository))
    if event.get("hook_event_name") == "UserPromptSubmit":
        # What is in the files now is the person's, and no reason to send the assistant back.
        # The count stays, so that a program which reports a return as a new prompt cannot loop.
        _remember(place, Memory(_change(repository, base).tree, base, memory.returns))
        return {}
    if base == repository.head() and memory.base and repository.contains(base, memory.base):
        base = memory.base  # A commit on the base branch has moved the merge base past the assistant's work.
    answer, memory = _decide(_change(repository, base), memory, arguments)
    _remember(place, memory)  # If this fails, the answer is not given, so every return is counted.
    return answer


def _decide(change: Change, memory: Memory, arguments: argparse.Namespace) -> tuple[Answer, Memory]:
    stopped = Memory(change.tree, memory.base)
    if change.tree == memory.tree and memory.run_id:
        details = f"See: agentloop status {memory.run_id}"
        return _tell_person("the change is still refuted, and the assistant left it as it is.", details), stopped
    if change.is_empty or change.tree == memory.tree:
        return {}, stopped
    summary = _verify(change.base, arguments)
    if summary.exit_code != 1 or memory.returns >= MOST_RETURNS:
        return _outcome(summary), stopped
    reason = paragraphs(f"agentloop verify: {cut(summary.reason, _LONGEST_FINDINGS)}", _ADVICE)
    sent_back = dataclasses.replace(stopped, returns=memory.returns + 1, run_id=summary.run_id)
    return {"decision": "block", "reason": printable(reason)}, sent_back


def _change(repository: Repository, base: str) -> Change:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Store(repository, Path(folder, "store"))) as store:
        now = snapshot.take(repository, store)
        return Change(base, now.tree.id, is_empty=not snapshot.differing(repository, now, base))


def _verify(base: str, arguments: argparse.Namespace) -> Summary:
    from . import executing

    with contextlib.redirect_stdout(sys.stderr):
        return executing.start(arguments, "verify", {"base": base})


def _outcome(summary: Summary) -> Answer:
    report = f"Report: {os.path.relpath(folders.find_run(Path.cwd(), summary.run_id) / 'report.md')}"
    if summary.status == "passed":
        return _tell_person(f"the change passed. {report}", "")
    if summary.gate:
        question = paragraphs(summary.gate["question"], summary.gate["detail"])
        return _tell_person(f"a person must look at this change. {report}", question)
    if summary.exit_code == 1:
        return _tell_person(f"the change is still refuted after {MOST_RETURNS} repairs. {report}", summary.reason)
    return _tell_person(f"the change was not verified. {report}", summary.reason)


def _tell_person(news: str, details: str) -> Answer:
    return {"systemMessage": printable(paragraphs(f"agentloop: {news}", cut(details, _LONGEST_NOTE)))}


def _recall(place: Path) -> Memory:
    try:
        return Memory(**json.loads(place.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return Memory()


def _remember(place: Path, memory: Memory) -> None:
    files.replace(place, files.File(json.dumps(dataclasses.asdict(memory)).encode()), sync=False)
    for other in place.parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if other.stat().st_mtime < time.time() - _MEMORY_SECONDS:
                other.unlink()
