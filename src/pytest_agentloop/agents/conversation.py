"""An agent's history. It only grows, since the service binds thinking blocks to all that came before them."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from ..kernel import values
from ..kernel.journal import Event
from .budget import Spent
from .caller import without_thinking
from .model import Block, Message

BYTES_A_TOKEN = 3


@dataclass(frozen=True)
class Opening:
    """Recorded, so that a conversation survives a new release with other prompts."""

    system: str
    tools: list[dict[str, Any]]


@dataclass(frozen=True)
class Asked:
    """One exchange. With an `opening`, it starts the conversation anew."""

    agent: str
    opening: Opening | None
    position: int
    sent: list[Block]
    reply: list[Block]
    spent: Spent
    time: float
    dropped_thinking: bool = False


@dataclass(frozen=True)
class Conversation:
    """`owed` are the tool results that must open the next message. `task` is this run's first prompt."""

    opening: Opening | None = None
    messages: list[Message] = field(default_factory=list)
    owed: list[Block] = field(default_factory=list)
    tokens: int = 0
    time: float = 0
    task: str = ""

    def after(self, asked: Asked) -> "Conversation":
        history = self.messages[: asked.position]
        exchange = [{"role": "user", "content": asked.sent}, {"role": "assistant", "content": asked.reply}]
        messages = [*(without_thinking(history) if asked.dropped_thinking else history), *exchange]
        opening, usage = asked.opening or self.opening, asked.spent.usage
        # A compatible server may count nothing, or only what it had not cached.
        tokens = max(usage.prompt + usage.output, size(opening, messages) * BYTES_A_TOKEN // 5)
        calls = (block for block in asked.reply if block["type"] == "tool_use")
        owed = [{"type": "tool_result", "tool_use_id": call["id"], "content": "OK"} for call in calls]
        return Conversation(opening, messages, owed, tokens, asked.time, self.task)


def size(*parts: object) -> int:
    """A cautious count of tokens."""
    return len(json.dumps(parts, ensure_ascii=False, default=vars).encode(errors="replace")) // BYTES_A_TOKEN


def left_by(events: list[Event]) -> dict[str, Conversation]:
    """The conversations as a run left them."""
    found: dict[str, Conversation] = {}
    for event in events:
        if event["kind"] == "step" and event["name"] == "inherit":
            found |= values.load(dict[str, Conversation], event["result"]["conversations"])
        elif event["kind"] == "step" and event["name"] == "ask":
            asked = values.load(Asked, event["result"])
            found[asked.agent] = found.get(asked.agent, Conversation()).after(asked)
    return {name: dataclasses.replace(conversation, task="") for name, conversation in found.items()}
