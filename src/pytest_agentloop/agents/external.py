"""Any program as an agent. It works in a sandbox, and the difference becomes its patch."""

import math
import re
from dataclasses import dataclass

from ..errors import Failed, UsageError
from ..events import Patch, Shown, Spent, Usage
from ..kernel.steps import Steps
from ..project.draft import Draft
from ..sandbox.pool import Sandboxes
from ..sandbox.sandbox import Program
from ..text import cut, listed, paragraphs
from . import shell
from .conversation import Conversation
from .task import Task, Turn

_WAY_OUT = re.compile(r"^\W*(?:DISPUTE (\S+?):? |GIVE UP: )(.+)$", re.MULTILINE)
# Codex prints its task and every command's output, and then this, before its answer.
_END_OF_TRANSCRIPT = re.compile(r"^tokens used\n.*\n", re.MULTILINE)
_NESTED_SANDBOX = re.compile(r"^bwrap: .*(?:uid map|namespace).*", re.MULTILINE)
_HOW = """# How to answer
Edit the files in the current folder, a copy of the project, and exit. Do not commit. In place of the tools named above:
what you print last is your summary; to dispute a test, print the line `DISPUTE <test id> <reason>`; to give up, print
`GIVE UP: <reason>`."""


@dataclass(frozen=True)
class Worked:
    output: str
    patch: Patch
    refusals: dict[str, str]


class External:
    def __init__(self, steps: Steps, sandboxes: Sandboxes) -> None:
        self._steps, self._sandboxes, self._secrets = steps, sandboxes, sandboxes.setup.secrets

    def take(self, task: Task, conversation: Conversation, inputs: object) -> tuple[Turn, Conversation]:
        """The program remembers nothing, so each turn repeats its task. It is told of edits that were dropped."""
        earlier = conversation.task and f"{conversation.task}\n\nYour earlier work is in the files."
        told = (block["text"] for block in conversation.owed if "text" in block)
        prompt = self._secrets.for_agent(paragraphs(task.instructions, earlier, *told, task.prompt))
        worked: Worked = self._steps.step(
            "external", inputs, lambda: self._work(task, prompt), Worked, show=lambda worked: _shown(task, worked)
        )
        dropped = [{"type": "text", "text": f"An edit of yours was dropped: {why}"} for why in worked.refusals.values()]
        conversation = Conversation(owed=dropped[:10], task=conversation.task or task.prompt)
        said = [match for match in _WAY_OUT.finditer(worked.output) if not _is_echo(match[0], prompt)]
        if said and not said[-1][1]:
            return Turn(said[-1][2], worked.patch, "give_up", requests=1), conversation
        if said and task.may_dispute:
            return Turn(said[-1][2], worked.patch, "dispute", {"test": said[-1][1]}, requests=1), conversation
        return Turn(worked.output.strip(), worked.patch, requests=1), conversation

    def _work(self, task: Task, prompt: str) -> Worked:
        assert task.settings.command
        prompt = paragraphs(prompt, self._secrets.for_agent(task.news()), _HOW)
        # Some print nothing until they are done.
        program = Program([task.settings.command], stdin=prompt, silence=math.inf)
        ran = self._sandboxes.external(task.agent, task.policy.view, program)
        if ran.code != 0:
            how = f"exited with code {ran.code}" if ran.code else "ran out of time (twelve times test_timeout)"
            raise Failed(f"The {task.agent}'s command {how}.\n{cut(ran.output, 1500)}")
        if not ran.patch and (complaint := _NESTED_SANDBOX.search(ran.output)):
            raise UsageError(
                f"The {task.agent}'s command cannot start its own sandbox inside ours ({complaint[0]}). "
                "Turn its sandbox off, then resume. For Codex, that is: --sandbox danger-full-access"
            )
        draft = Draft(task.policy, self._secrets, {})
        refusals = shell.adopt(draft, task.base.store, ran.patch)
        return Worked(cut(_END_OF_TRANSCRIPT.split(ran.output)[-1], 20_000), draft.patch, refusals)


def _is_echo(line: str, prompt: str) -> bool:
    """Some programs print their task, and a spec can hold any line."""
    return "<reason>" in line or line.strip() in prompt


def _shown(task: Task, worked: Worked) -> Shown:
    line = f"wrote {listed(worked.patch)}" if worked.patch else "changed nothing"
    if worked.refusals:
        line += f"; dropped: {next(iter(worked.refusals.values()))}"
    return Shown(line=f"{task.agent}: {line}", refused=worked.refusals, spent=Spent(task.agent, Usage(), None))
