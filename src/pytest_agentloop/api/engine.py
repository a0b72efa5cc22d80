"""The parts that a run drives. The service builds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..agents.brief import Brief
from ..agents.external import External
from ..agents.turns import Turns
from ..kernel.journal import Event
from ..verdict.lab import Lab
from ..workspace.commit import Committer


@dataclass(frozen=True)
class Engine:
    run_id: str
    lab: Lab
    turns: Turns
    external: External
    brief: Brief
    committer: Committer
    instructions: Mapping[str, str]  # Of the built-in agents, and under "" for all others.
    options: Mapping[str, Any]
    history_of: Callable[[str], list[Event]]
