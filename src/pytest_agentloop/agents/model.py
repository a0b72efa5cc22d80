"""The one protocol between agents and a model, in the shapes of the Messages API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

Block = dict[str, Any]
Message = dict[str, Any]


@dataclass(frozen=True)
class Request:
    agent: str
    model: str
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]
    effort: str | None = None


@dataclass(frozen=True)
class Usage:
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage = field(default_factory=Usage)


class Transient(Exception):
    """Worth trying again. `usage` is what the broken reply had cost."""

    def __init__(self, message: str, *, wait: float | None = None, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.wait, self.usage = wait, usage


class TooLong(Exception):
    """The conversation does not fit the model."""


class Unbound(Exception):
    """The service no longer accepts the conversation's thinking blocks."""


class Model(Protocol):
    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        """Makes one attempt. Calls `progress` often, which raises when the run is stopped."""
