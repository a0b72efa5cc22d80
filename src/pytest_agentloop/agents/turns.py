"""One turn of an agent: ask, run its tools, and again until it finishes. Each of these is a step."""

import dataclasses
import time

from pydantic import TypeAdapter, ValidationError

from ..config import MODEL_ALIASES, Settings, explain
from ..errors import UsageError
from ..kernel.steps import Steps
from ..redaction import Secrets
from ..text import count, cut, encodable, listed
from ..workspace.draft import Draft
from ..workspace.files import Patch
from ..workspace.policy import Policy, Refused
from ..workspace.tree import Tree
from . import tools
from .brief import Brief
from .budget import Spent
from .caller import Caller
from .conversation import BYTES_A_TOKEN, Asked, Conversation, Opening, size
from .model import Block, Request, TooLong
from .task import Task, Turn

REQUESTS_A_TURN = 60
_REMINDERS = 2
_REMINDER = (
    "Nothing happens except through tool calls. Go on with them, and end with {}, which holds your whole answer."
)


@dataclasses.dataclass
class _Progress:
    """Where a turn stands, which is what a new conversation must be told."""

    news: str
    patch: Patch = dataclasses.field(default_factory=dict)
    calls: list[str] = dataclasses.field(default_factory=list)
    silent: int = 0


class Turns:
    def __init__(
        self,
        steps: Steps,
        caller: Caller,
        tree: Tree,
        policy: Policy,
        brief: Brief,
        secrets: Secrets,
        settings: Settings,
    ) -> None:
        self._steps, self._caller, self._tree, self._policy = steps, caller, tree, policy
        self._brief, self._secrets, self._settings = brief, secrets, settings
        self._room = settings.context_tokens * BYTES_A_TOKEN

    def take(self, task: Task, conversation: Conversation, inputs: object) -> tuple[Turn, Conversation]:
        progress, text = _Progress(task.prompt), ""
        for _ in range(REQUESTS_A_TURN):
            asked = self._ask_step(task, conversation, progress, inputs)
            conversation = dataclasses.replace(conversation.after(asked), task=conversation.task or task.prompt)
            text = "\n".join(block["text"] for block in asked.reply if block["type"] == "text") or text
            if not (calls := [block for block in asked.reply if block["type"] == "tool_use"]):
                progress.silent += 1
                progress.news = _REMINDER.format("finish" if task.sees_project else "rule")
                if progress.silent > _REMINDERS:
                    break
                continue
            used = self._tools_step(task, conversation, progress, calls)
            conversation = dataclasses.replace(conversation, owed=used.results)
            progress = _Progress("", used.patch, progress.calls + used.calls)
            if used.ending:
                text = used.said.get("summary") or used.said.get("reason") or text
                return Turn(text, used.patch, used.ending, used.said), conversation
        return Turn(text, progress.patch, ""), conversation

    def _ask_step(self, task: Task, conversation: Conversation, progress: _Progress, inputs: object) -> Asked:
        def ask() -> Asked:
            room = self._room
            idle = time.time() - conversation.time > self._settings.default_ttl_days * 86400
            anew = idle or not conversation.opening
            while True:
                try:
                    return self._ask(task, conversation, progress, room, anew=anew)
                except TooLong as error:
                    room //= 2 if anew else 1
                    if room < self._room // 8:
                        advice = "Shorten the spec, or raise context_tokens or the server's context size."
                        raise UsageError(f"The {task.agent}'s task does not fit ({error}). {advice}") from None
                    anew = True

        return self._steps.step("ask", inputs, ask, Asked)

    def _ask(self, task: Task, conversation: Conversation, progress: _Progress, room: int, *, anew: bool) -> Asked:
        opening, history = conversation.opening, conversation.messages
        if anew or not opening:
            names = tools.PROJECT_TOOLS if task.sees_project else ("rule",)
            system = self._brief.system(room // 4) if task.sees_project else task.instructions
            opening, history = Opening(self._clean(system), [tools.schema(name) for name in names]), []
            sent = self._texts(self._recap(task, conversation, progress, opening, room))
            tokens = size(opening, sent)
        else:
            follow_up = "" if conversation.task else self._brief.more(task, opening.system, room // 10)
            sent = [*conversation.owed, *self._texts([follow_up, progress.news])]
            tokens = conversation.tokens + size(sent)
        if tokens > self._settings.context_tokens:
            raise TooLong(f"about {tokens} tokens, and context_tokens is {self._settings.context_tokens}")
        if conversation.opening and not history:
            self._steps.journal.append("notice", line=f"{task.agent}: starts a new conversation")
        model = task.settings.model or self._settings.model
        messages = [*history, {"role": "user", "content": sent}]
        request = Request(
            task.label, MODEL_ALIASES.get(model, model), opening.system, opening.tools, messages, task.settings.effort
        )
        answer = self._caller.call(request)
        if not history and 0 < answer.spent.usage.prompt < tokens // 4:
            line = f"{task.agent}: the server counted {answer.spent.usage.prompt} of about {tokens} tokens"
            self._steps.journal.append("notice", line=f"{line}, so it may have cut the prompt. Raise its context size.")
        if progress.silent >= _REMINDERS and not any(block["type"] == "tool_use" for block in answer.content):
            self._require_tools(answer.spent)
        new, sent = None if history else opening, sent + answer.notes
        return Asked(
            task.agent, new, len(history), sent, answer.content, answer.spent, time.time(), answer.dropped_thinking
        )

    def _require_tools(self, spent: Spent) -> None:
        journal = self._steps.journal
        if not any(event.get("name") == "tools" for event in journal.events):
            journal.append("notice", line="no reply has called a tool", spent=dataclasses.asdict(spent))
            raise UsageError(
                "The model never calls a tool. The server may be dropping the tools, as one does whose chat template "
                "has none. Use a model and a template that support tool calls."
            )

    def _recap(self, task: Task, old: Conversation, progress: _Progress, opening: Opening, room: int) -> list[str]:
        """The first message of a conversation, which may be taking over from one that is too old or too long."""
        if not task.sees_project:
            return [task.prompt]
        first = dataclasses.replace(task, prompt=old.task or task.prompt)
        parts = [task.instructions, self._brief.more(first, opening.system, room // 10), first.prompt]
        if old.task and (changes := {p: c for p, c in self._tree.wanted.items() if p not in task.hidden}):
            diff = self._tree.diff(changes).decode(errors="replace")
            parts.append(f"# The work so far, already applied\n{cut(diff, room // 8)}")
        if task.prompt != first.prompt:
            parts.append(task.prompt)
        if progress.calls:
            results = "\n\n".join(block["content"] for block in old.owed)
            parts.append(
                f"# Earlier in this turn\nYour calls: {cut('; '.join(progress.calls), room // 20)}\n"
                f"Your edits are kept: {listed(progress.patch, 50) or 'there are none yet'}.\n"
                f"The last results:\n{cut(results, room // 4)}"
            )
        return parts

    def _tools_step(
        self, task: Task, conversation: Conversation, progress: _Progress, calls: list[Block]
    ) -> tools.Used:
        def accept(name: str, tool: tools.Tool) -> None:
            if name == "dispute" and not task.may_dispute:
                raise Refused("Only the coder can dispute a test. Call finish or give_up.")
            if isinstance(tool, tools.Finish) and task.result:
                try:
                    TypeAdapter(task.result).validate_json(tool.summary)
                except ValidationError as error:
                    raise Refused(f"`summary` must be JSON that fits the schema:\n{explain(error)}") from None

        def use() -> tools.Used:
            assert conversation.opening
            draft = Draft(self._tree, self._policy, self._secrets, task.scope, progress.patch, task.hidden)
            offered = [tool["name"] for tool in conversation.opening.tools if tool["name"] in tools.TOOLS]
            return tools.use(calls, draft, offered, self._room // 4, accept)

        return self._steps.step(
            "tools", [call["id"] for call in calls], use, tools.Used, describe=lambda used: _line(task, used)
        )

    def _clean(self, text: str) -> str:
        return encodable(self._secrets.hide(text))

    def _texts(self, parts: list[str]) -> list[Block]:
        return [{"type": "text", "text": self._clean(part)} for part in parts if part.strip()]


def _line(task: Task, used: tools.Used) -> str:
    if used.ending == "finish":
        return f"{task.label}: " + (f"wrote {listed(used.patch)}" if used.patch else "finished")
    if used.ending:
        return f"{task.label}: " + {"dispute": "disputes a test", "give_up": "gives up", "rule": "ruled"}[used.ending]
    refused = sum("is_error" in result for result in used.results)
    return f"{task.label}: {count(len(used.calls), 'call')}" + f", {refused} refused" * bool(refused)
