"""How a run ends: its status, its patch, and what is handed over."""

import contextlib
import errno
import inspect
import os
import traceback
from collections.abc import Callable
from pathlib import Path

from ..api import Workflow, delivery, judging, meanwhile
from ..api.context import Context
from ..api.state import composed
from ..errors import RESUME, Failed, Stopped, UsageError
from ..events import Delivered, Edited, Ended, Notice, Status
from ..kernel.journal import of_kind
from ..project import deliver
from ..project.git import GitError
from ..project.lines import Conflict
from ..project.store import Tree
from . import catalog

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OURS = Path(__file__).parents[1]


def conclude(context: Context, work: Callable[[], object], workflow: Workflow, *, keep: bool) -> None:
    """Runs a workflow, and delivers what it leaves."""
    try:
        work()
        _hand_over(context, workflow)
    except Exception as error:
        if is_disk_full(error):
            raise
        if isinstance(error, Failed):
            _show_best_attempt(context)
        if keep and context.state.head != context.state.origin.tree:
            context.steps.journal.append(Notice(line=delivery.keep_attempt(context)))
        raise


def _hand_over(context: Context, workflow: Workflow) -> None:
    state = context.state
    if state.goal.foreign or state.head == state.origin.tree:
        return
    if state.last_failure and state.last_failure[0] == state.head and not workflow.keep:
        raise Failed(f"The workflow ended with a change that fails the tests.\n{state.last_failure[1]}")
    if any(path not in state.goal.vouched for path in context.base.patch_to(context.head)):
        verdict = judging.judge(context, [judging.OLD_TESTS])
        if not verdict.passed:
            raise Failed(verdict.feedback)
    delivery.leave_in_tree(context)


def _show_best_attempt(context: Context) -> None:
    """A run that gives up still ends with the user's own command, for its summary and its JUnit file."""
    if best := context.state.best:
        context.update(head=best.head, goal=best.goal)
        if not (context.state.session and context.state.session.tree == best.head):
            context.update(session=context.judge.session(context.base, context.head, context.goal))


def classify(error: BaseException | None, workflow: Workflow | None) -> tuple[Status, int, str]:
    """Status, exit code and reason."""
    if error is None:
        return "passed", 0, ""
    if isinstance(error, Stopped):
        return error.status, 2, error.reason
    if is_disk_full(error):
        return "interrupted", 2, "The disk is full. Free some space, then resume."
    if isinstance(error, Failed | UsageError):
        return "failed", 1 if isinstance(error, Failed) else 4, str(error)
    file = inspect.getfile(workflow.function) if workflow else __file__
    raised_by_us = Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(_OURS)
    is_the_authors = not Path(file).is_relative_to(_OURS) and (isinstance(error, TypeError) or not raised_by_us)
    if is_the_authors and (place := catalog.blame(error, file)):
        return "failed", 4, f"{place}\nMend the workflow, then resume: finished steps are not repeated."
    return (
        "failed",
        3,
        "This is a bug in pytest-agentloop. Please report it.\n" + "".join(traceback.format_exception(error)),
    )


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, GitError):
        return any(os.strerror(number) in str(error) for number in _DISK_FULL)
    return isinstance(error, OSError) and error.errno in _DISK_FULL


def end(context: Context, error: BaseException | None, workflow: Workflow | None) -> None:
    status, code, reason = classify(error, workflow)
    context.judge.sessions.drop_ahead()
    journal = context.steps.journal
    with context.engine.checkout.writing:
        state, folder, files, patch, drafted = context.state, "", list[str](), "", ""
        with contextlib.suppress(GitError, OSError, UsageError):  # A full disk, or a lost snapshot.
            change = composed(state.delivered, context.base.patch_to(context.head))
            files, patch = list(change), context.diff(change)
            head, _ = meanwhile.with_edits(context, context.head)
            drafted = _with_drafts(context, head).id
            if status == "waiting" and not state.goal.foreign:
                folder = str(context.sandboxes.leave_folder(head))
        if status in ("failed", "cancelled"):
            _keep_edits(context)
        if not files and status == "cancelled" and (earlier := of_kind(Ended, journal.events)):
            files, patch = earlier[-1].files, context.secrets.hide(earlier[-1].patch)
        is_tested = status in ("passed", "failed", "waiting") and state.session and state.session.tree == state.head
        if is_tested:
            deliver.put_reports(context.sandboxes.reports_of(state.head))
        if status == "passed":
            reason = "".join(each.note for each in of_kind(Delivered, journal.events)[-1:])
        ended = Ended(
            status=status,
            code=code,
            reason=context.secrets.hide(reason),
            gate=error.gate if isinstance(error, Stopped) else None,
            files=files,
            patch=patch,
            session=state.session if is_tested else None,
            origin=state.origin,
            head=state.head,
            drafted=drafted,
            written=[*state.goal.amendable, *state.written],
            test_files=state.goal.test_data,
            folder=folder,
            next=_way_on(status, error).replace("{run}", context.engine.run_id),
        )
        journal.append(ended)
        journal.close()  # A thread that was left behind can now write nothing.


def _with_drafts(context: Context, head: Tree) -> Tree:
    for patch in context.state.drafts.values():
        with contextlib.suppress(Conflict):
            head = head.merged(patch)
    return head


def _keep_edits(context: Context) -> None:
    for edited in of_kind(Edited, context.steps.journal.events):
        for path, edit in edited.patch.items():
            context.engine.checkout.keep(path, context.store.get(edit.after))


def _way_on(status: Status, error: BaseException | None) -> str:
    if status == "failed" and isinstance(error, Failed):
        return error.then
    return {"waiting": "agentloop approve {run}", "passed": "", "cancelled": ""}.get(status, RESUME)
