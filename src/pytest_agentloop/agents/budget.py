"""What a run has cost, and whether it may go on."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import Failed
from ..kernel.journal import Event
from .model import Usage

# Where the price is unknown, each dollar of the limit allows this many tokens.
TOKENS_A_DOLLAR = 200_000


@dataclass(frozen=True)
class Spent:
    agent: str
    usage: Usage
    usd: float | None


@dataclass
class Total:
    requests: int = 0
    tokens: int = 0
    usd: float = 0.0
    unpriced: bool = False
    unpriced_tokens: int = 0

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Total":
        total = cls()
        for event in events:
            total.hear(event)
        return total

    def hear(self, event: Event) -> None:
        if spent := spent_in(event):
            usage = Usage(**spent["usage"])
            self.requests += 1
            self.tokens += usage.prompt + usage.output
            if spent["usd"] is None:
                self.unpriced = True
                self.unpriced_tokens += usage.input + usage.cache_write + usage.output + usage.cache_read // 10
            else:
                self.usd += spent["usd"]

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else round(self.usd, 6)

    def require_below(self, limit: float) -> None:
        if self.usd + self.unpriced_tokens / TOKENS_A_DOLLAR >= limit:
            used = f"{self.tokens} tokens at an unknown price" if self.unpriced else f"${self.usd:.4f}"
            raise Failed(f"The cost limit of ${limit:g} is reached ({used}). Resume with a higher --agent-max-cost.")


def spent_in(event: Event) -> Event | None:
    """A reply that was kept is part of its step. One that was thrown away has an event of its own."""
    holder = event["result"] if event["kind"] == "step" and event["name"] in ("ask", "external") else event
    return holder.get("spent")


def price(model: str, usage: Usage) -> float | None:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    for provider in ("anthropic", "aws", "google") if "claude" in model else ():
        try:
            return float(genai_prices.calc_price(counted, model, provider_id=provider).total_price)
        except LookupError:
            continue
    return None
