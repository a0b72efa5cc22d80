"""How a run ends: its status, its patch, and what happens to the tree."""

import errno
import inspect
import traceback
from pathlib import Path

from ..api import Run, Workflow
from ..errors import Failed, Stopped, UsageError
from ..kernel import values
from ..reports.summary import latest_session
from ..text import listed
from ..verdict import judge
from ..verdict.findings import Session
from ..verdict.lab import Lab
from ..workspace.files import Change, Patch
from . import catalog

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def show_best_attempt(run: Run, lab: Lab) -> Session | None:
    """A run that gives up still ends with the user's own command, for its summary and its JUnit file."""
    if not run.best:
        return None
    lab.tree.wanted = run.best[1]
    lab.tree.show(lab.tree.wanted)
    latest = latest_session(lab.steps.journal.events, None)
    if latest and latest["change"] == lab.tree.digest():
        return values.load(Session, latest)
    return judge.plain(lab).session


def classify(error: BaseException | None, workflow: Workflow | None) -> tuple[str, int, str]:
    """Status, exit code and reason."""
    if error is None:
        return "passed", 0, ""
    if isinstance(error, Stopped):
        return error.status, 2, error.reason
    if is_disk_full(error):
        return "interrupted", 2, "The disk is full. Free some space, then resume."
    if isinstance(error, Failed | UsageError):
        return "failed", 1 if isinstance(error, Failed) else 4, str(error)
    if workflow and workflow not in catalog.BUILT_IN:
        last = traceback.extract_tb(error.__traceback__)[-1].filename
        ours = Path(last).is_relative_to(Path(__file__).parents[1]) and not isinstance(error, TypeError)
        if not ours and (place := catalog.blame(error, inspect.getfile(workflow.function))):
            return "failed", 4, f"{place}\nMend the workflow, then resume: finished steps are not repeated."
    return (
        "failed",
        3,
        "This is a bug in pytest-agentloop. Please report it.\n" + "".join(traceback.format_exception(error)),
    )


def is_disk_full(error: BaseException) -> bool:
    return (isinstance(error, OSError) and error.errno in _DISK_FULL) or (
        type(error).__name__ == "GitError" and "No space left on device" in str(error)
    )


def end(
    lab: Lab, error: BaseException | None, workflow: Workflow | None, session: Session | None, *, keep: bool
) -> None:
    status, code, reason = classify(error, workflow)
    tree, journal = lab.tree, lab.steps.journal
    with tree.lock:
        change = _whole_change(lab)
        patch = tree.diff(change).decode(errors="surrogateescape")
        if status == "cancelled" or (status == "failed" and not keep):
            if stuck := tree.show({}):
                reason += f"\nYou edited the run's own lines in {listed(stuck)}, so that was left as it is."
        elif status == "passed" and tree.wanted:
            notes = [event["result"]["note"] for event in journal.events if event.get("name") == "commit"]
            reason = f"The change is {notes[-1]}." if notes and notes[-1].startswith("left") else ""
        journal.append(
            "ended",
            status=status,
            code=code,
            reason=lab.secrets.hide(reason),
            gate=error.gate if isinstance(error, Stopped) else None,
            files=list(change),
            patch=lab.secrets.hide(patch),
            change=None if status == "passed" else tree.digest(),
            session=values.dump(session),
        )
        journal.close()  # A thread that was left behind can now write nothing.


def _whole_change(lab: Lab) -> Patch:
    """Committed or not."""
    settled = (event["changes"] for event in lab.steps.journal.events if event["kind"] == "settled")
    whole: Patch = {}
    for patch in [*({path: Change(*pair) for path, pair in each.items()} for each in settled), lab.tree.stored()]:
        whole |= {path: Change(whole.get(path, change).before, change.after) for path, change in patch.items()}
    return {path: change for path, change in sorted(whole.items()) if change.before != change.after}
