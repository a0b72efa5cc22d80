"""One usable reply from the model: the budget, bounded retries, and replies that must be thrown away."""

import dataclasses
import time
from dataclasses import dataclass

from ..errors import Failed, Stopped
from ..kernel.steps import Steps
from .budget import Spent, Total, price
from .model import Block, Message, Model, Reply, Request, TooLong, Transient, Unbound, Usage

TRIES = 8
LONGEST_WAIT = 60
_BAD_REPLIES = 3
_THINKING = ("thinking", "redacted_thinking")
_ASK_AGAIN = {
    "max_tokens": "Your reply hit the length limit and none of it ran. Send smaller edits, in several replies.",
    "refusal": "The last reply was declined. This is ordinary work on the project above; go on, or call give_up.",
}
_UNUSABLE = "Your reply was empty or unusable and none of it ran. Answer with tool calls."


@dataclass(frozen=True)
class Answer:
    """`notes` were added to the last message to get this reply, and so are part of the history."""

    content: list[Block]
    spent: Spent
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
            calls = any(block["type"] == "tool_use" for block in content)
            said = any(block["type"] == "text" for block in content)
            if (
                reply.stop_reason == "tool_use"
                if calls
                else said and reply.stop_reason in ("end_turn", "stop_sequence")
            ):
                return Answer(content, self._spent(request, reply.usage), notes, dropped)
            self._waste(request, reply.usage, f"reply thrown away ({reply.stop_reason})")
            if reply.stop_reason == "model_context_window_exceeded":
                raise TooLong(reply.stop_reason)
            notes.append({"type": "text", "text": _ASK_AGAIN.get(reply.stop_reason, _UNUSABLE)})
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
                problem = str(error)
                wait = min(LONGEST_WAIT, 0.25 * 2 ** (attempt - 1) if error.wait is None else error.wait)
                again = f"; try {attempt + 1} of {TRIES} in {wait:.1f}s" if attempt < TRIES else ""
                self._waste(request, error.usage, problem + again)
            until = time.monotonic() + wait * bool(again)
            while time.monotonic() < until:
                self._steps.proceed()
                time.sleep(0.02)
        raise Stopped("interrupted", f"The model service is unavailable after {TRIES} tries: {problem}.")

    def _spent(self, request: Request, usage: Usage) -> Spent:
        return Spent(request.agent, usage, price(request.model, usage))

    def _waste(self, request: Request, usage: Usage | None, why: str) -> None:
        spent = dataclasses.asdict(self._spent(request, usage)) if usage and usage != Usage() else None
        self._steps.journal.append("notice", line=f"{request.agent}: {why}", spent=spent)
