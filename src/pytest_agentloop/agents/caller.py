"""One usable reply from the model: the budget, bounded retries, and replies that must be thrown away."""

import dataclasses
import time
from dataclasses import dataclass

from ..config import MODEL_ALIASES
from ..errors import RESUME, Failed, Stopped
from ..events import Notice, Spent, Usage
from ..kernel.steps import Steps
from ..models.protocol import Block, Message, Model, Reply, Request, TooLong, Transient, Unbound
from .budget import Total

TRIES = 8
LONGEST_WAIT = 60
_BAD_REPLIES = 3
_THINKING = ("thinking", "redacted_thinking")
_TOO_LONG = "Your reply hit the length limit and none of it ran. Send smaller edits, in several replies."
_UNUSABLE = "Your reply was empty or unusable and none of it ran. Answer with tool calls."


@dataclass(frozen=True)
class Answer:
    """`notes` were added to the last message to get this reply, and so are part of the history."""

    content: list[Block]
    spent: Spent | None
    notes: list[Block]
    dropped_thinking: bool


def without_thinking(messages: list[Message]) -> list[Message]:
    return [{**m, "content": [block for block in m["content"] if block["type"] not in _THINKING]} for m in messages]


class Caller:
    def __init__(self, model: Model, steps: Steps, limit: float) -> None:
        self._model, self._steps, self._limit = model, steps, limit
        self._total = Total.of(steps.journal.events)
        steps.journal.listeners.append(self._total.hear)

    def call(self, request: Request) -> Answer:
        for content in self._steps.carried(f"reply:{request.agent}"):
            return Answer(content, None, [], False)
        notes: list[Block] = []
        dropped = False
        while True:
            *history, last = without_thinking(request.messages) if dropped else request.messages
            messages = [*history, {**last, "content": [*last["content"], *notes]}]
            try:
                reply = self._retrying(dataclasses.replace(request, messages=messages))
            except Unbound as error:
                if dropped:
                    raise Failed(f"The model service rejected the conversation: {error}") from None
                dropped = True
                continue
            content = [block for block in reply.content if block["type"] != "text" or block["text"].strip()]
            if _is_usable(content, reply.stop_reason):
                return Answer(content, self._spent(request, reply.usage), notes, dropped)
            self._waste(request, reply.usage, f"reply thrown away ({reply.stop_reason})")
            _require_worth_asking_again(request, reply)
            notes.append({"type": "text", "text": _TOO_LONG if reply.stop_reason == "max_tokens" else _UNUSABLE})
            if len(notes) > _BAD_REPLIES:
                raise Failed(f"The {request.agent} gave {len(notes)} unusable replies in a row ({reply.stop_reason}).")

    def _retrying(self, request: Request) -> Reply:
        for attempt in range(1, TRIES + 1):
            self._steps.proceed()
            self._total.require_below(self._limit)
            try:
                with self._steps.doing(request.agent) as progress:
                    return self._model.reply(request, progress)
            except Transient as error:
                problem = error
            if attempt < TRIES:
                wait = min(LONGEST_WAIT, 0.25 * 2 ** (attempt - 1) if problem.wait is None else problem.wait)
                self._waste(request, problem.usage, f"{problem}; try {attempt + 1} of {TRIES} in {wait:.1f}s")
                self._sleep(wait)
        self._waste(request, problem.usage, str(problem))
        raise Stopped("interrupted", f"The model service is unavailable after {TRIES} tries: {problem}")

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._steps.proceed()
            time.sleep(0.02)

    def _spent(self, request: Request, usage: Usage) -> Spent:
        return Spent(request.agent, usage, self._model.price(request.model, usage))

    def _waste(self, request: Request, usage: Usage | None, why: str) -> None:
        spent = self._spent(request, usage) if usage and usage != Usage() else None
        self._steps.journal.append(Notice(line=f"{request.agent}: {why}", spent=spent))


def _is_usable(content: list[Block], stop_reason: str) -> bool:
    kinds = {block["type"] for block in content}
    if "tool_use" in kinds:
        return stop_reason == "tool_use"
    return "text" in kinds and stop_reason in ("end_turn", "stop_sequence")


def _require_worth_asking_again(request: Request, reply: Reply) -> None:
    if reply.stop_reason == "model_context_window_exceeded":
        raise TooLong(reply.stop_reason)
    if reply.stop_reason == "refusal":
        other = "opus" if request.model == MODEL_ALIASES["sonnet"] else "sonnet"
        raise Failed(
            f"The service refused the {request.agent}'s request ({reply.stop_details or 'it gave no reason'}). "
            f"{request.model} would do so again, but another model may take it.",
            then=f"{RESUME} --agent-model {other}",
        )
