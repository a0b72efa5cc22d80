"""An agent's commands, and what becomes of the files that they change."""

import shutil

from ..events import Patch
from ..project.draft import Draft
from ..project.policy import Refused
from ..project.store import Store
from ..sandbox.pool import Sandboxes
from ..sandbox.sandbox import Program
from ..text import cut, listed, uncoloured
from .task import Task

_KEPT_OUTPUT = 10_000


def run(sandboxes: Sandboxes, task: Task, draft: Draft, command: str, keep: bool, base: bool) -> str:
    if keep and base:
        raise Refused("What a command does to the old code cannot be kept. Leave out `keep` or `base`.")
    seconds = sandboxes.setup.settings.test_timeout
    program = Program([["bash" if shutil.which("bash") else "sh", "-c", command]], limit=seconds)
    ran = sandboxes.command(task.agent, task.base if base else draft.tree, program)
    parts = [cut(uncoloured(ran.output).rstrip(), _KEPT_OUTPUT)]
    if ran.code is None:
        parts.append(f"[stopped: it ran for more than {seconds:g} seconds, or printed too much]")
    elif ran.code:
        parts.append(f"[exit code {ran.code}]")
    refusals = adopt(draft, task.base.store, ran.patch) if keep else {}
    if done := [path for path in ran.patch if path not in refusals]:
        parts.append(f"[{'kept' if keep else 'dropped'} its changes to: {listed(done, 20)}]")
    parts += [f"[dropped its change to {path}: {why}]" for path, why in list(refusals.items())[:5]]
    return "\n".join(filter(None, parts))


def adopt(draft: Draft, store: Store, patch: Patch) -> dict[str, str]:
    """Adds a program's changes to a draft, under the rules of a write. Returns why each refused file was."""
    refusals = {}
    for path, edit in sorted(patch.items(), key=lambda item: item[1].after is not None):
        try:
            draft.adopt(path, store.get(edit.after))
        except (Refused, ValueError) as refusal:
            refusals[path] = str(refusal)
    return refusals
