"""Where a branch of a run stands. It follows from the results of steps alone, so a replay arrives at the same."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ..agents.conversation import Conversation, left_by
from ..agents.task import Subject
from ..events import Edit, Edited, Ended, Event, Origin, Patch, Session, Started, Told
from ..judge.findings import Goal, Verdict
from ..kernel.journal import of_kind
from ..project.store import Store


@dataclass(frozen=True)
class Attempt:
    score: tuple[int, ...]
    head: str
    goal: Goal


@dataclass(frozen=True)
class State:
    """The change is what `head` has beyond the tree of `origin`."""

    origin: Origin
    head: str
    goal: Goal = field(default_factory=Goal)
    subject: Subject = field(default_factory=Subject)
    told: str = ""  # What a person has added to the spec.
    conversations: dict[str, Conversation] = field(default_factory=dict)
    drafts: dict[str, Patch] = field(default_factory=dict)  # By agent, until they are applied.
    passed: dict[str, Verdict] = field(default_factory=dict)  # By stage and all that it judged.
    last_failure: tuple[str, str] | None = None  # A head, and the feedback of `run.tests` on it.
    session: Session | None = None
    best: Attempt | None = None
    attempts: int = 0
    requests: int = 0  # In a row.
    prepared: str = ""  # The head that `prepare` left.
    generated: list[str] = field(default_factory=list)
    provided: list[str] = field(default_factory=list)  # The declarations that have been locked and installed.
    missing: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    delivered: Patch = field(default_factory=dict)
    absorbed: int = 0  # How many of a person's edits the head has.
    branch: str = ""
    is_idle: bool = False


def first(events: list[Event], store: Store) -> State:
    """After an addition to the spec, the workflow starts again on the work and the conversations so far."""
    (started,) = of_kind(Started, events)
    if started.base:
        return State(dataclasses.replace(started.origin, tree=started.base), started.origin.tree, Goal(foreign=True))
    told = of_kind(Told, events)
    if not told:
        return State(started.origin, started.origin.tree)
    before = events[: events.index(told[-1])]
    state = State(
        started.origin,
        started.origin.tree,
        told="\n\n".join(each.addition for each in told),
        conversations=left_by(before),
        attempts=max(event.attempt for event in before),
    )
    if not (ends := [ended for ended in of_kind(Ended, before) if ended.drafted]):
        return state
    ended = ends[-1]
    patch = store.tree(ended.origin.tree).patch_to(store.tree(ended.drafted))
    goal = Goal(granted={path: edit.after for path, edit in patch.items()}, test_data=ended.test_files)
    absorbed = len(of_kind(Edited, before[: before.index(ended)]))
    return dataclasses.replace(state, origin=ended.origin, head=ended.drafted, goal=goal, absorbed=absorbed)


def composed(earlier: Patch, later: Patch) -> Patch:
    whole = earlier | {path: Edit(earlier.get(path, edit).before, edit.after) for path, edit in later.items()}
    return {path: edit for path, edit in sorted(whole.items()) if edit.before != edit.after}


def join(parent: State, ours: State, theirs: State, store: Store) -> State:
    """Two branches of one parent. Raises Conflict if their changes clash."""

    def merged(before: str, one: str, other: str) -> str:
        return store.tree(one).merged(store.tree(before).patch_to(store.tree(other))).id

    joined: State = _joined(parent, ours, theirs)
    head = merged(parent.head, ours.head, theirs.head)
    # A test file that both added to is as they both left it.
    both = {path for path, entry in theirs.goal.granted.items() if entry != parent.goal.granted.get(path)}
    both &= {path for path, entry in ours.goal.granted.items() if entry != parent.goal.granted.get(path)}
    granted = joined.goal.granted | {path: store.tree(head).entries.get(path) for path in both}
    return dataclasses.replace(
        joined,
        origin=dataclasses.replace(
            joined.origin, tree=merged(parent.origin.tree, ours.origin.tree, theirs.origin.tree)
        ),
        head=head,
        goal=dataclasses.replace(joined.goal, granted=granted),
        attempts=max(ours.attempts, theirs.attempts),
        requests=max(ours.requests, theirs.requests),
        branch=parent.branch,
    )


def _joined(parent: Any, ours: Any, theirs: Any) -> Any:
    """Tables and lists keep what either added. Of two other values that both changed, the later branch's counts."""
    if theirs is parent:
        return ours
    if isinstance(parent, State | Goal):
        fields = {
            name: _joined(value, getattr(ours, name), getattr(theirs, name)) for name, value in vars(parent).items()
        }
        return type(parent)(**fields)
    if isinstance(parent, dict):
        kept = {key: value for key, value in ours.items() if key in theirs or key not in parent}
        return kept | {key: value for key, value in theirs.items() if key not in parent or value is not parent[key]}
    if isinstance(parent, list):
        return list(dict.fromkeys([*ours, *theirs]))
    return theirs
