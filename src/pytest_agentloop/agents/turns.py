"""One turn of an agent: ask, run its tools, and again until it finishes. Each of these is a step."""

import dataclasses
import time
from dataclasses import dataclass, field
from functools import partial

from pydantic import TypeAdapter, ValidationError

from ..config import MODEL_ALIASES, explain
from ..errors import UsageError
from ..events import Notice, Patch, Shown
from ..kernel.steps import Steps
from ..models.protocol import Block, Request, TooLong
from ..project.draft import Draft
from ..project.policy import Refused
from ..sandbox.pool import Sandboxes
from ..text import count, cut, headline, listed
from . import shell, tools
from .brief import Brief
from .caller import Answer, Caller, without_thinking
from .conversation import ASK, BYTES_A_TOKEN, Asked, Conversation, Opening, size
from .task import Task, Turn
from .tools import Used

REQUESTS_A_TURN = 60
_REMINDERS = 2
_REMINDER = (
    "Nothing happens except through tool calls. Go on with them, and end with {}, which holds your whole answer."
)
_ENDINGS = {"dispute": "disputes a test", "give_up": "gives up", "rule": "ruled"}


@dataclass(frozen=True)
class _Progress:
    """Where a turn stands, which is what a new conversation must be told."""

    news: str
    patch: Patch = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)
    silent: int = 0


class Turns:
    def __init__(self, steps: Steps, caller: Caller, brief: Brief, sandboxes: Sandboxes) -> None:
        self._steps, self._caller, self._brief, self._sandboxes = steps, caller, brief, sandboxes
        self._secrets, self._settings = sandboxes.setup.secrets, sandboxes.setup.settings
        self._room = self._settings.context_tokens * BYTES_A_TOKEN
        self._has_called_a_tool = False

    def take(self, task: Task, conversation: Conversation, inputs: object) -> tuple[Turn, Conversation]:
        progress, text = _Progress(task.prompt), ""
        for requests in range(1, REQUESTS_A_TURN + 1):
            ask = partial(self._ask_in_the_room_there_is, task, conversation, progress)
            asked: Asked = self._steps.step(ASK, inputs, ask, Asked, show=lambda asked: Shown(spent=asked.spent))
            conversation = dataclasses.replace(conversation.after(asked), task=conversation.task or task.prompt)
            text = "\n".join(block["text"] for block in asked.reply if block["type"] == "text") or text
            if not (calls := [block for block in asked.reply if block["type"] == "tool_use"]):
                reminder = _REMINDER.format("finish" if task.sees_project else "rule")
                progress = dataclasses.replace(progress, news=reminder, silent=progress.silent + 1)
                if progress.silent > _REMINDERS:
                    break
                continue
            self._has_called_a_tool = True
            used = self._use(task, conversation, progress.patch, calls)
            conversation = dataclasses.replace(conversation, owed=used.results)
            progress = _Progress("", used.patch, progress.calls + used.calls)
            if used.ending:
                text = used.said.get("summary") or used.said.get("reason") or text
                return Turn(text, used.patch, used.ending, used.said, requests=requests), conversation
        return Turn(text, progress.patch, "", requests=requests), conversation

    def _ask_in_the_room_there_is(self, task: Task, conversation: Conversation, progress: _Progress) -> Asked:
        room = self._room
        is_idle = time.time() - conversation.time > self._settings.default_ttl_days * 86400
        anew = is_idle or not conversation.opening
        while True:
            try:
                return self._ask(task, conversation, progress, room, anew=anew)
            except TooLong as error:
                if anew:
                    room //= 2
                if room < self._room // 8:
                    advice = "Shorten the spec, or raise context_tokens or the server's context size."
                    raise UsageError(f"The {task.agent}'s task does not fit ({error}). {advice}") from None
                anew = True

    def _ask(self, task: Task, conversation: Conversation, progress: _Progress, room: int, *, anew: bool) -> Asked:
        model = task.settings.model or self._settings.model
        model = MODEL_ALIASES.get(model, model)
        opening, history, latest = conversation.opening, conversation.messages, task.news()
        if anew or not opening:
            opening, history = self._opening(task, room), []
            sent = self._texts([*self._recap(task, conversation, progress, opening, room), latest])
            tokens = size(opening, sent)
        else:
            unheard = "" if latest and self._secrets.for_agent(latest) in conversation.texts() else latest
            sent = [*conversation.owed, *self._texts([*self._news(task, conversation, progress, room), unheard])]
            tokens = conversation.tokens + size(sent)
        if tokens > self._settings.context_tokens:
            raise TooLong(f"about {tokens} tokens, and context_tokens is {self._settings.context_tokens}")
        if conversation.opening and not history:
            self._steps.journal.append(Notice(line=f"{task.agent}: starts a new conversation"))
        is_another_model = bool(history) and conversation.model not in ("", model)
        messages = [*(without_thinking(history) if is_another_model else history), {"role": "user", "content": sent}]
        answer = self._caller.call(
            Request(task.agent, model, opening.system, opening.tools, messages, task.settings.effort)
        )
        self._notice_a_poor_server(task, answer, 0 if history else tokens, progress.silent)
        return Asked(
            task.agent,
            None if history else opening,
            len(history),
            sent + answer.notes,
            answer.content,
            answer.spent,
            time.time(),
            answer.dropped_thinking or is_another_model,
            model,
            continues=conversation.agent if conversation.agent != task.agent else "",
        )

    def _opening(self, task: Task, room: int) -> Opening:
        if not task.sees_project:
            return Opening(self._secrets.for_agent(task.instructions), [tools.schema("rule")])
        # Every agent that sees the project gets the same tools, so that all share one cached prefix.
        withheld = ("rule",) if self._settings.run_tool else ("rule", "run")
        offered = [tools.schema(name) for name in tools.TOOLS if name not in withheld]
        return Opening(self._secrets.for_agent(self._brief.system(task, room // 3)), offered)

    def _news(self, task: Task, conversation: Conversation, progress: _Progress, room: int) -> list[str]:
        if conversation.task:
            return [progress.news]
        takes_over = conversation.agent not in ("", task.agent)
        role = f"The {conversation.agent}'s work is done, and you now have another role.\n\n{task.instructions}"
        more = self._brief.more(task, "\n".join(conversation.texts()), room // 10)
        return [role if takes_over else "", more, progress.news]

    def _recap(self, task: Task, old: Conversation, progress: _Progress, opening: Opening, room: int) -> list[str]:
        """The first message of a conversation, which may be taking over from one that is too old or too long."""
        if not task.sees_project:
            return [task.prompt]
        first = dataclasses.replace(task, prompt=old.task or task.prompt)
        parts = [task.instructions, self._brief.more(first, opening.system, room // 10), first.prompt]
        if old.task and (diff := task.base.diff(task.policy.view)):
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

    def _notice_a_poor_server(self, task: Task, answer: Answer, sent_tokens: int, silent: int) -> None:
        journal, counted = self._steps.journal, answer.spent.usage.prompt if answer.spent else 0
        if 0 < counted < sent_tokens // 4:
            line = f"{task.agent}: the server counted {counted} of about {sent_tokens} tokens"
            journal.append(Notice(line=f"{line}, so it may have cut the prompt. Raise its context size."))
        calls_a_tool = any(block["type"] == "tool_use" for block in answer.content)
        if silent >= _REMINDERS and not (calls_a_tool or self._has_called_a_tool):
            journal.append(Notice(line="no reply has called a tool", spent=answer.spent))
            raise UsageError(
                "The model never calls a tool. The server may be dropping the tools, as one does whose chat template "
                "has none. Use a model and a template that support tool calls."
            )

    def _use(self, task: Task, conversation: Conversation, patch: Patch, calls: list[Block]) -> Used:
        """Runs the calls of one reply."""
        assert conversation.opening
        names = (tool["name"] for tool in conversation.opening.tools)
        offered = [name for name in names if name in tools.TOOLS and (name != "run" or self._settings.run_tool)]
        so_far = Used(patch=patch)
        for batch in tools.batches(calls):
            action = partial(self._use_batch, task, offered, so_far, batch)
            used: Used = self._steps.step(
                "tools", [call["id"] for call in batch], action, Used, show=partial(_shown, task)
            )
            so_far = dataclasses.replace(
                used,
                results=so_far.results + used.results,
                calls=so_far.calls + used.calls,
                errors=so_far.errors + used.errors,
            )
        return so_far

    def _use_batch(self, task: Task, offered: list[str], so_far: Used, batch: list[Block]) -> Used:
        def accept(tool: tools.Tool) -> None:
            if isinstance(tool, tools.Dispute) and not task.may_dispute:
                raise Refused("Only the coder can dispute a test. Call finish or give_up.")
            if isinstance(tool, tools.Finish) and so_far.errors:
                raise Refused(tools.NOT_FINISHED)
            if isinstance(tool, tools.Finish) and task.result:
                try:
                    TypeAdapter(task.result).validate_json(tool.summary)
                except ValidationError as error:
                    raise Refused(f"`summary` must be JSON that fits the schema:\n{explain(error)}") from None

        draft = Draft(task.policy, self._secrets, so_far.patch)
        desk = tools.Desk(draft, offered, partial(shell.run, self._sandboxes, task, draft), accept)
        return tools.use(batch, desk, self._room // 3 - sum(len(result["content"]) for result in so_far.results))

    def _texts(self, parts: list[str]) -> list[Block]:
        return [{"type": "text", "text": self._secrets.for_agent(part)} for part in parts if part.strip()]


def _shown(task: Task, used: Used) -> Shown:
    if used.ending == "finish":
        line = f"wrote {listed(used.patch)}" if used.patch else "finished"
    elif used.ending:
        line = _ENDINGS[used.ending]
    elif used.errors:
        line = f"a call was refused: {headline(used.errors[0], 160)}"
    else:
        line = used.calls[0] if len(used.calls) == 1 else count(len(used.calls), "call")
    return Shown(line=f"{task.agent}: {line}", calls=used.calls + used.errors, refused=used.forbidden)
