"""Commits a tree only if it is still the one that was judged, and stays so through the user's hooks."""

from dataclasses import dataclass

from ..workspace.commit import Committer, Entangled
from ..workspace.git import GitError
from ..workspace.tree import Landed
from .lab import Lab


@dataclass(frozen=True)
class Committed:
    """`stale` means that the files changed and must be judged again."""

    commit: str | None = None
    stale: bool = False
    landed: Landed | None = None
    refusal: str = ""
    note: str = ""


def commit(lab: Lab, committer: Committer, message: str, fingerprint: str) -> Committed:
    with lab.tree.lock:
        if not lab.tree.own():
            return Committed(note="there is nothing to commit")
        if lab.shield.fingerprint(fresh=True) != fingerprint:
            return Committed(stale=True, note="the files changed since they were tested")
        if not lab.settings.auto_git_commit:
            return Committed(note="left uncommitted, as asked")
        made, refusal = False, ""
        try:
            with lab.shielded(lambda path, old, new: not new) as aftermath, lab.steps.doing("git commit"):
                try:
                    made = committer.commit(message)
                except GitError as error:
                    refusal = str(error)
        except Entangled as entangled:
            path = str(entangled)
            if yours := lab.tree.own()[path][0]:
                lab.tree.keep(path, yours)
            return Committed(note=f"left uncommitted: in {path}, the change rests on your own uncommitted work")
        ours = {path: earlier for path, earlier in aftermath.changed.items() if path in lab.tree.wanted}
        if refusal:
            lab.steps.check()  # Ctrl-C reaches git too.
        if ours:
            committer.retract()
            return Committed(stale=True, landed=lab.tree.adopt(ours), note="a git hook changed the files")
        if refusal:
            return Committed(refusal=lab.secrets.hide(refusal), note="refused")
        return Committed(committer.confirm()) if made else Committed(note="there is nothing to commit")
