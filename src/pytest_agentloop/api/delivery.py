"""The steps that hand a run's change over: as a commit, on a branch of its own, or in the working tree."""

import dataclasses
import re
from dataclasses import dataclass, field

from ..errors import Failed
from ..events import Delivered, Delivering, Effect, Fact, Origin, Patch, Shown, Undone
from ..judge import commands
from ..judge.findings import Finding, Verdict
from ..judge.pipeline import STAGES
from ..project import commit, dependencies, snapshot
from ..project.lines import Conflict
from ..project.repository import Status
from ..sandbox import hooks
from ..text import cut, headline, listed, printable
from . import agents, judging, meanwhile
from .context import Context
from .meanwhile import Moved
from .state import Attempt, composed

_TRIES = 12
_PROPOSED = re.compile(r"^\W*Commit\W*:[\s*`]*(.+?)[\s*`]*$", re.MULTILINE)


class Refuted(Failed):
    """The change was not committed, because of what the verdict says."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(f"Nothing was committed.\n{verdict.feedback}")
        self.verdict = verdict


@dataclass(frozen=True)
class _Try:
    """What came of one try. With none of these, something changed under it."""

    delivered: Delivered | None = None
    moved: Moved | None = None
    hooked: str = ""  # The head, as the hooks have changed it.
    findings: list[Finding] = field(default_factory=list)
    refused_message: str = ""
    uncommitted: list[str] = field(default_factory=list)


def proposed_subject(text: str) -> str:
    """From an agent's last `Commit:` line."""
    return next(iter(_PROPOSED.findall(text)[::-1]), "")


def commit_change(context: Context, message: str) -> str | None:
    why_not = "" if context.settings.auto_git_commit else "The change is in your files, uncommitted, as asked."
    refusals = 0
    for _ in range(_TRIES):
        if context.state.head == context.state.origin.tree or context.state.goal.foreign:
            return None
        if not (verdict := judging.judge(context, list(STAGES))).passed:
            raise _refuted(context, verdict)
        message = printable(context.secrets.hide(message))
        done = _try(context, message, why_not)
        if done.delivered:
            return done.delivered.commit or None
        if done.findings:
            raise _refuted(context, Verdict(done.findings))
        if done.refused_message and refusals:
            why_not = "The change is in your files, uncommitted, since a git hook refuses the message:\n"
            why_not += done.refused_message
        elif done.refused_message:
            refusals, message = 1, _rewritten(context, message, done.refused_message)
    raise Failed("The files change each time that they are tested or committed, so no commit can be what was tested.")


def leave_in_tree(context: Context) -> None:
    """For a workflow that returns with changes."""
    for _ in range(_TRIES):
        if context.state.head == context.state.origin.tree:
            return
        _try(context, "", "The change is in your files, uncommitted.")
    raise Failed("Your files keep changing, so the run's change could not be written.")


def keep_attempt(context: Context) -> str:
    """Writes a failed run's change to the files. Returns what to tell the user."""
    checkout, patch = context.engine.checkout, context.base.patch_to(context.head)
    try:
        with checkout.alone():
            files = checkout.plan_files(patch)
            _keep_replaced_work(context, files)
            checkout.deliver(Delivering(head=context.state.head, files=files, unfinished=True))
    except Conflict as conflict:
        return f"The attempt clashes with your edits to {listed(conflict.args)}, so it is only in change.patch."
    return "The attempt is in your files, uncommitted."


def _refuted(context: Context, verdict: Verdict) -> Refuted:
    context.update(best=Attempt((1,), context.state.head, context.state.goal))
    return Refuted(verdict)


def _rewritten(context: Context, message: str, refusal: str) -> str:
    prompt = context.engine.prompt("message", message=message, refusal=cut(refusal, 3000))
    turn = agents.take_turn(context, "coder", prompt, agents.Options(writes="nothing"))
    _, newline, body = message.partition("\n")
    subject = proposed_subject(turn.text)
    return headline(subject, 200) + newline + body if subject else message


def _try(context: Context, message: str, why_not: str) -> _Try:
    def show(done: _Try) -> Shown:
        if done.moved:
            return meanwhile.shown(context, done.moved)
        if done.delivered and done.uncommitted:
            text = f"these files of yours were part of what was tested: {listed(done.uncommitted)}"
            return Shown(facts=[Fact("uncommitted", text)])
        if done.findings or done.refused_message:
            return Shown(line="a git hook refused the commit")
        return Shown(line="a git hook changed the files" if done.hooked else "")

    def effect(done: _Try) -> Effect:
        return "writes" if done.delivered or done.moved or done.hooked else "observes"

    state = context.state
    done: _Try = context.steps.step(
        "deliver",
        [state.origin, state.head, message],
        lambda: _deliver(context, message, why_not),
        _Try,
        show=show,
        effect=effect,
    )
    if done.moved:
        meanwhile.move(context, done.moved)
    elif done.hooked:
        context.move_to(done.hooked, granted=context.head.patch_to(context.store.tree(done.hooked)))
        context.update(prepared=done.hooked)  # Or `prepare` and the hook would undo each other's work for ever.
    elif done.delivered:
        landed = done.delivered
        origin = (
            Origin(state.head, landed.commit, landed.branch)
            if landed.commit
            else dataclasses.replace(state.origin, tree=state.head)
        )
        context.update(delivered=composed(state.delivered, context.base.patch_to(context.head)))
        context.update(origin=origin, best=None, generated=[], provided=[], last_failure=None, passed={})
        context.update_goal(
            spec="", contract="", claims="", needs_tests=False, fixing=False, granted={}, vouched={}, test_data=[]
        )
    return done


def _deliver(context: Context, message: str, why_not: str) -> _Try:
    deliveries = [event for event in context.steps.journal.events if isinstance(event, Delivered | Undone)]
    if deliveries and isinstance(last := deliveries[-1], Delivered) and last.head == context.state.head:
        return _Try(last)  # Its process died before it could say so.
    if message and (moved := _moved(context)):
        return moved
    status, patch = context.repository.status(), context.base.patch_to(context.head)
    try:
        edits = {} if why_not else _own_entries(context, status, patch)
    except commit.Entangled as entangled:
        edits = {}
        why_not = f"The change is in your files, uncommitted, since it rests on your uncommitted {entangled}."
    try:
        done = _commit(context, status, edits, message) if edits else _write_files(context, patch, why_not)
    except Conflict:
        return _Try()
    loose = _uncommitted(context, status)
    tested = (path for path in loose if path.endswith((".py", *dependencies.LOCKS)) or dependencies.is_manifest(path))
    return dataclasses.replace(done, uncommitted=sorted(tested)[:50])


def _uncommitted(context: Context, status: Status) -> list[str]:
    """The files of the base that git does not have as they are."""
    return [path for path in (*status.changed, *status.untracked) if path in context.base]


def _moved(context: Context) -> _Try | None:
    rebased = meanwhile.rebased(context, context.head)
    return _Try(moved=Moved(rebased[0], rebased[1].id, context.state.absorbed)) if rebased else None


def _own_entries(context: Context, status: Status, patch: Patch) -> Patch:
    repository, parent = context.repository, context.state.origin.commit
    loose = [path for path in _uncommitted(context, status) if path.endswith(".py")]
    committed = repository.committed(loose, parent)
    if imported := commit.newly_imported(context.base, context.head, [path for path in loose if path not in committed]):
        raise commit.Entangled(listed(imported))
    return commit.own_entries(repository, context.store, patch, parent)


def _write_files(context: Context, patch: Patch, note: str) -> _Try:
    checkout = context.engine.checkout
    with checkout.alone():
        try:
            files = checkout.plan_files(patch)
        except Conflict as conflict:
            raise Failed(
                f"The change is ready, but it clashes with your edits to {listed(conflict.args)} and cannot be "
                "committed on its own. It is in change.patch. To have it written, set those edits aside and resume."
            ) from None
        _keep_replaced_work(context, files)
        return _Try(checkout.deliver(Delivering(head=context.state.head, files=files, note=note)))


def _keep_replaced_work(context: Context, files: Patch) -> None:
    status = context.repository.status()
    for path in {*status.changed, *status.untracked}.intersection(files):
        if path not in context.state.goal.vouched:
            context.engine.checkout.keep(path, context.store.get(files[path].before))


def _commit(context: Context, status: Status, edits: Patch, message: str) -> _Try:
    repository, origin, checkout = context.repository, context.state.origin, context.engine.checkout
    tree = commit.write_tree(repository, origin.commit, edits)
    message = f"{message.strip()}\n\n{commit.TRAILER}: {context.engine.run_id}\n"
    if hooks.exist(repository):
        now = snapshot.take(repository, context.store)
        files = snapshot.as_checked_out(repository, now, tree)
        files = files.taking([name for name in hooks.SETTINGS if name in now.tree and name not in edits], now.tree)
        hooked = hooks.run(context.sandboxes, hooks.Proposal(files, tree, origin.commit, origin.branch, message))
        if objection := _objection(context, hooked, edits):
            return objection
        message = hooked.message
    made = commit.write_commit(repository, tree, origin.commit, message)
    with checkout.alone():
        context.steps.proceed()
        return _moved(context) or _Try(checkout.deliver(_plan(context, status, edits, made)))


def _objection(context: Context, hooked: hooks.Hooked, edits: Patch) -> _Try | None:
    change = context.judge.inquiry(context.base, context.head, context.goal).change
    # A hook that passes has no say over files that the commit does not touch.
    touched = {path: edit for path, edit in hooked.patch.items() if path in edits or hooked.refusal}
    try:
        head = context.head.merged(commands.permitted(change, touched))
    except Conflict:
        head = context.head
    if head.id != context.state.head:
        return _Try(hooked=head.id)
    if hooked.refused_message:
        return _Try(refused_message=cut(hooked.refusal, 3000))
    return _Try(findings=commands.findings(change, "A git hook", 1, hooked.refusal)) if hooked.refusal else None


def _plan(context: Context, status: Status, edits: Patch, made: str) -> Delivering:
    checkout, origin = context.engine.checkout, context.state.origin
    ignored = commit.newly_imported(
        context.base, context.head, [path for path in status.ignored if path.endswith(".py")]
    )
    note = f"The commit imports {listed(ignored)}, which git ignores." if ignored else ""
    plan = Delivering(head=context.state.head, commit=made, parent=origin.commit, branch=origin.branch, note=note)
    if not meanwhile.is_on_its_branch(context):
        why = "Another branch is checked out, or a merge is under way"
    elif context.repository.head() != origin.commit:
        why = "The change clashes with your new commits"
    else:
        try:
            files = checkout.plan_files(context.base.patch_to(context.head))
            return dataclasses.replace(plan, files=files, index=checkout.plan_index(edits))
        except Conflict as conflict:
            why = f"The change clashes with your edits to {listed(conflict.args)}"
    branch = f"agentloop/{context.engine.run_id}"
    note = f"{why}, so the commit is on the branch {branch} and your files are as you left them. {note}".strip()
    return dataclasses.replace(plan, branch=branch, note=note)
