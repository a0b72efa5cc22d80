"""Any program as an agent. It works in a copy, and the difference becomes its patch."""

import dataclasses
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..errors import Failed
from ..kernel.steps import Steps
from ..redaction import Secrets, is_secret_file
from ..runner import process
from ..runner.confine import Confinement
from ..text import cut, encodable, listed
from ..workspace import files
from ..workspace.draft import Draft
from ..workspace.files import File, Patch
from ..workspace.git import Git
from ..workspace.policy import Policy, Refused
from ..workspace.tree import Tree
from .budget import Spent
from .conversation import Conversation
from .model import Usage
from .task import Task, Turn

# Where the well-known agents keep their logins and history.
_STATE = (".claude", ".claude.json", ".codex", ".aider")
_LITTER = re.compile(r"(^|/)(\.aider[^/]*|__pycache__|\.\w+_cache|\.coverage)(/|$)|^\.gitignore$")
_WAY_OUT = re.compile(r"^\W*(?:DISPUTE (\S+?):? |GIVE UP: )(.+)$", re.MULTILINE)
_HOW = """# How to answer
Edit the files in the current folder, a copy of the project, and exit. Do not commit. In place of the tools named above:
what you print last is your summary; to dispute a test, print the line `DISPUTE <test id> <reason>`; to give up, print
`GIVE UP: <reason>`."""


@dataclass(frozen=True)
class Worked:
    output: str
    patch: Patch
    refusals: list[str]
    spent: Spent


class External:
    def __init__(
        self, steps: Steps, tree: Tree, policy: Policy, secrets: Secrets, confinement: Confinement, timeout: float
    ) -> None:
        self._steps, self._tree, self._policy, self._secrets = steps, tree, policy, secrets
        self._confinement, self._timeout = confinement, timeout

    def take(self, task: Task, conversation: Conversation, inputs: object) -> tuple[Turn, Conversation]:
        """The program remembers nothing, so each turn repeats its task. It is told of edits that were dropped."""
        earlier = [conversation.task, "Your earlier work is in the files."] * bool(conversation.task)
        parts = [task.instructions, *earlier, *(block["text"] for block in conversation.owed if "text" in block)]
        prompt = encodable(self._secrets.hide("\n\n".join([*parts, task.prompt, _HOW])))
        worked = self._steps.step(
            "external", inputs, lambda: self._work(task, prompt), Worked, describe=lambda worked: _line(task, worked)
        )
        dropped = [{"type": "text", "text": f"An edit of yours was dropped: {why}"} for why in worked.refusals[:10]]
        conversation = Conversation(owed=dropped, task=conversation.task or task.prompt)
        said = [match for match in _WAY_OUT.finditer(worked.output) if "<reason>" not in match[0]]
        if said and not said[-1][1]:
            return Turn(said[-1][2], worked.patch, "give_up"), conversation
        if said and task.may_dispute:
            return Turn(said[-1][2], worked.patch, "dispute", {"test": said[-1][1]}), conversation
        return Turn(worked.output.strip(), worked.patch), conversation

    def _work(self, task: Task, prompt: str) -> Worked:
        assert task.settings.command
        draft = Draft(self._tree, self._policy, self._secrets, task.scope, {}, task.hidden)
        with tempfile.TemporaryDirectory(prefix="agentloop-") as folder, self._steps.doing(task.label) as progress:
            copy = Path(folder).resolve()
            git, start = self._copy(copy, draft)
            settings = File((copy / ".git/config").read_bytes())
            state = [Path.home() / name for name in _STATE]
            others = [path for path in self._confinement.writable if not path.is_relative_to(self._tree.root)]
            confinement = dataclasses.replace(
                self._confinement, writable=[copy, *state, *others], read_only=[self._tree.root]
            )
            argv = confinement.wrap(task.settings.command)
            env = {**os.environ, "PWD": str(copy)}
            done = process.run(argv, cwd=copy, env=env, stdin=prompt, timeout=self._timeout, progress=progress)
            output = cut(self._secrets.hide(done.output), 20_000)
            if done.code != 0:
                how = f"exited with code {done.code}" if done.code else "ran out of time (test_timeout)"
                raise Failed(f"The {task.agent}'s command {how}.\n{cut(output, 1500)}")
            files.replace(copy / ".git/config", settings)  # git must not run what the program may have put there.
            git.run("add", "--all")
            names = git.run("diff", "--cached", "--name-only", "--no-renames", "-z", start)
            changed = {*os.fsdecode(names).split("\0")[:-1], *task.scope.files}
            refusals = []
            for path in sorted(path for path in changed if not _LITTER.search(path)):
                try:
                    draft.adopt(path, files.read(copy / path))
                except (Refused, ValueError) as refusal:
                    refusals.append(str(refusal))
        return Worked(output, draft.patch, refusals, Spent(task.label, Usage(), None))

    def _copy(self, copy: Path, draft: Draft) -> tuple[Git, str]:
        """A repository of its own, which agents expect and which finds their changes. Returns it and its commit."""
        for path in self._tree.git.files():
            source = self._tree.root / path
            if not is_secret_file(path) and (source.is_file() or source.is_symlink()):
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, copy / path, follow_symlinks=False)
        for path, file in draft.overlay().items():
            files.write(copy, path, file)
        git = Git(copy, create=True)
        git.run("add", "--all", "--force")
        identity = ("-c", "user.name=agentloop", "-c", "user.email=agentloop@localhost")
        start = git.line(*identity, "commit-tree", "--no-gpg-sign", "-m", "Start", git.line("write-tree"))
        git.run("update-ref", "HEAD", start)
        return git, start


def _line(task: Task, worked: Worked) -> str:
    dropped = f"; dropped: {worked.refusals[0]}" if worked.refusals else ""
    return f"{task.label}: " + (f"wrote {listed(worked.patch)}" if worked.patch else "changed nothing") + dropped
