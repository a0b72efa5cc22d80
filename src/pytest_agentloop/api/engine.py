"""The parts that a run drives. The service builds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..agents.external import External
from ..agents.turns import Turns
from ..events import Event
from ..judge.pipeline import Judge
from ..kernel.steps import Steps
from ..project.deliver import Checkout
from ..project.store import Store
from ..sandbox.pool import Sandboxes


@dataclass(frozen=True)
class Engine:
    run_id: str
    steps: Steps
    store: Store
    sandboxes: Sandboxes
    judge: Judge
    checkout: Checkout
    turns: Turns
    external: External
    prompt: Callable[..., str]  # The built-in prompt of this name, with these values. Empty if there is none.
    options: Mapping[str, Any]
    history_of: Callable[[str], list[Event]]
