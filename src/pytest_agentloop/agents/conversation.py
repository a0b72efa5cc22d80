"""An agent's history. It only grows, since the service binds thinking blocks to all that came before them."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..events import Event, Spent, Step
from ..kernel import values
from ..kernel.journal import of_kind
from ..models.protocol import Block, Message
from .caller import without_thinking

BYTES_A_TOKEN = 3
ASK, INHERIT = "ask", "inherit"  # The steps that conversations are read back from.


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
    spent: Spent | None
    time: float
    dropped_thinking: bool = False
    model: str = ""
    continues: str = ""  # The agent whose conversation this one is a copy of.


@dataclass(frozen=True)
class Conversation:
    """`owed` are the tool results that must open the next message. `task` is this run's first prompt."""

    opening: Opening | None = None
    messages: list[Message] = field(default_factory=list)
    owed: list[Block] = field(default_factory=list)
    tokens: int = 0
    time: float = 0
    task: str = ""
    agent: str = ""
    model: str = ""

    def after(self, asked: Asked) -> "Conversation":
        history = self.messages[: asked.position]
        exchange = [{"role": "user", "content": asked.sent}, {"role": "assistant", "content": asked.reply}]
        messages = [*(without_thinking(history) if asked.dropped_thinking else history), *exchange]
        opening = asked.opening or self.opening
        counted = asked.spent.usage.prompt + asked.spent.usage.output if asked.spent else 0
        # A compatible server may count nothing, or only what it had not cached.
        tokens = max(counted, size(opening, messages) * BYTES_A_TOKEN // 5)
        calls = (block for block in asked.reply if block["type"] == "tool_use")
        owed = [{"type": "tool_result", "tool_use_id": call["id"], "content": "OK"} for call in calls]
        return Conversation(opening, messages, owed, tokens, asked.time, self.task, asked.agent, asked.model)

    def texts(self) -> Iterator[str]:
        """All that the agent has been shown."""
        if self.opening:
            yield self.opening.system
        sent = (block for message in self.messages if message["role"] == "user" for block in message["content"])
        yield from (block.get("text") or block.get("content", "") for block in (*sent, *self.owed))


@dataclass(frozen=True)
class Inherited:
    conversations: dict[str, Conversation]
    tests: list[str]


def size(*parts: object) -> int:
    """A cautious count of tokens."""
    return len(json.dumps(parts, ensure_ascii=False, default=vars).encode(errors="replace")) // BYTES_A_TOKEN


def left_by(events: list[Event]) -> dict[str, Conversation]:
    """The conversations as a run left them."""
    found: dict[str, Conversation] = {}
    for step in of_kind(Step, events):
        if step.name == INHERIT:
            found = values.load(Inherited, step.result).conversations | found
        elif step.name == ASK:
            asked = values.load(Asked, step.result)
            found[asked.agent] = found.get(asked.continues or asked.agent, Conversation()).after(asked)
    return {name: dataclasses.replace(conversation, task="") for name, conversation in found.items()}
