"""The one protocol between agents and a model, in the shapes of the Messages API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..events import Usage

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
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage = field(default_factory=Usage)
    stop_details: str = ""


class Transient(Exception):
    """Worth trying again. `usage` is what the broken reply had cost."""

    def __init__(self, message: str, *, wait: float | None = None, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.wait, self.usage = wait, usage


class TooLong(Exception):
    """The conversation does not fit the model."""


class Unbound(Exception):
    """The service no longer accepts the conversation's thinking blocks."""


class Replier(Protocol):
    """All that a plugin's model must have."""

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        """Makes one attempt. Calls `progress` often, which raises when the run is stopped."""


class Model:
    """A replier, with its price and its checks."""

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        raise NotImplementedError

    def check(self) -> None:
        """Raises UsageError if no request could succeed."""

    def warm_up(self) -> None:
        """Loads what the first request would wait for."""

    def price(self, name: str, usage: Usage) -> float | None:
        """In dollars. None if it is not known."""
        import genai_prices

        counted = genai_prices.Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        for provider in ("anthropic", "aws", "google") if "claude" in name else ():
            try:
                return float(genai_prices.calc_price(counted, name, provider_id=provider).total_price)
            except LookupError:
                continue
        return None


class Offered(Model):
    def __init__(self, replier: Replier) -> None:
        self._replier = replier

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        return self._replier.reply(request, progress)
