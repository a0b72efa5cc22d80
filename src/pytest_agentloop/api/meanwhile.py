"""Brings a run up to date with what a person has done: their commits, and their edits to the run's own files."""

from dataclasses import dataclass, field

from ..events import Edit, Edited, Effect, Origin, Patch, Shown
from ..kernel.journal import of_kind
from ..project import dependencies, snapshot
from ..project.lines import Conflict, merge
from ..project.store import Tree
from ..text import listed
from .context import Context


@dataclass(frozen=True)
class Moved:
    origin: Origin
    head: str
    absorbed: int
    edited: list[str] = field(default_factory=list)


def catch_up(context: Context) -> None:
    def look() -> Moved | None:
        head, edited = with_edits(context, context.head)
        absorbed = len(of_kind(Edited, context.steps.journal.events))
        origin, head = rebased(context, head, always=context.looks_again.is_set()) or (context.state.origin, head)
        context.looks_again.clear()
        return Moved(origin, head.id, absorbed, edited) if edited or origin != context.state.origin else None

    def effect(moved: Moved | None) -> Effect:
        return "writes" if moved else "observes"

    if not context.state.goal.foreign:
        moved = context.steps.step(
            "catch up", None, look, Moved | None, show=lambda it: shown(context, it), effect=effect
        )
        if moved:
            move(context, moved)


def shown(context: Context, moved: Moved | None) -> Shown:
    news = [f"took your edits to {listed(moved.edited)}"] if moved and moved.edited else []
    if moved and moved.origin != context.state.origin:
        news.append("your files have moved on, so the change is put on top of them")
    return Shown(line="; ".join(news))


def move(context: Context, moved: Moved) -> None:
    goal, entries = context.state.goal, context.head.entries
    # What was as its rightful writer left it still is, on the new base.
    granted = [path for path, entry in goal.granted.items() if entries.get(path) == entry]
    vouched = [path for path, entry in goal.vouched.items() if entries.get(path) == entry]
    best = context.state.best if moved.origin == context.state.origin else None
    context.update(origin=moved.origin, absorbed=moved.absorbed, best=best)
    context.move_to(moved.head, granted=granted, vouched=[*vouched, *moved.edited])


def with_edits(context: Context, head: Tree) -> tuple[Tree, list[str]]:
    """With the edits that it does not have yet, and their files. Where lines clash, the person's win."""
    paths: list[str] = []
    for edited in of_kind(Edited, context.steps.journal.events)[context.state.absorbed :]:
        head = head.having({path: _theirs_win(head, path, edit) for path, edit in edited.patch.items()})
        paths += edited.patch
    return head, paths


def _theirs_win(tree: Tree, path: str, theirs: Edit) -> str | None:
    before, after = map(tree.store.get, theirs)
    try:
        return tree.store.put(merge(before, after, tree.read(path), ours_win=True))
    except Conflict:
        return theirs.after


def rebased(context: Context, head: Tree, *, always: bool = False) -> tuple[Origin, Tree] | None:
    """The change on top of the working tree as it is now. None if the branch has not moved, or if they clash."""
    origin = context.state.origin
    has_moved = always or context.repository.head() != origin.commit
    if not (has_moved and is_on_its_branch(context)):
        return None
    now = snapshot.take(context.repository, context.store)
    try:
        return now.origin, _put_on(now.tree, context.base, head)
    except Conflict:
        return None


def is_on_its_branch(context: Context) -> bool:
    repository, origin = context.repository, context.state.origin
    if repository.branch() != origin.branch or repository.operation():
        return False
    return bool(origin.branch) or repository.contains("HEAD", origin.commit)


def _put_on(new_base: Tree, base: Tree, head: Tree) -> Tree:
    """If the person has declared the change's dependencies themselves, their declarations and lock file win."""
    patch = base.patch_to(head)
    ours, theirs = ({each.name for each in dependencies.added(base, tree)} for tree in (head, new_base))
    if not (ours and ours <= theirs):
        return new_base.merged(patch)
    their_patch = base.patch_to(new_base)
    locks = [path for path in patch if path.endswith(tuple(dependencies.LOCKS)) and path in their_patch]
    manifests = [path for path in patch if dependencies.is_manifest(path) and path in their_patch]
    rest: Patch = {path: edit for path, edit in patch.items() if path not in (*locks, *manifests)}
    return new_base.merged(rest).having({path: _theirs_win(head, path, their_patch[path]) for path in manifests})
