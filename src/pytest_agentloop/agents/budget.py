"""What a run has cost, and whether it may go on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import RESUME, Failed
from ..events import Event

# Where the price is unknown, each dollar of the limit allows this many tokens.
TOKENS_A_DOLLAR = 200_000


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
        if not event.spent:
            return
        usage = event.spent.usage
        self.requests += 1
        self.tokens += usage.prompt + usage.output
        if event.spent.usd is None:
            self.unpriced = True
            self.unpriced_tokens += usage.input + usage.cache_write + usage.output + usage.cache_read // 10
        else:
            self.usd += event.spent.usd

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else round(self.usd, 6)

    def require_below(self, limit: float) -> None:
        counted = self.usd + self.unpriced_tokens / TOKENS_A_DOLLAR
        if counted >= limit:
            used = f"{self.tokens} tokens at an unknown price" if self.unpriced else f"${self.usd:.4f}"
            then = f"{RESUME} --agent-max-cost {math.ceil(2 * counted)}"
            raise Failed(f"The cost limit of ${limit:g} is reached ({used}).", then=then)
