"""What an agent is asked to do in one turn, and what comes of it."""

from dataclasses import dataclass, field
from typing import Any

from ..config import AgentSettings
from ..workspace.files import Patch
from ..workspace.policy import Scope


@dataclass(frozen=True)
class Task:
    agent: str
    prompt: str
    instructions: str
    settings: AgentSettings
    scope: Scope
    purpose: str = ""
    hidden: tuple[str, ...] = ()
    sees_project: bool = True
    may_dispute: bool = False
    result: Any = None

    @property
    def label(self) -> str:
        return f"{self.agent}/{self.purpose}" if self.purpose else self.agent


@dataclass(frozen=True)
class Turn:
    """`ending` is the tool that ended it: finish, dispute, give_up or rule. It is empty if the agent was stopped."""

    text: str
    patch: Patch = field(default_factory=dict)
    ending: str = "finish"
    said: dict[str, Any] = field(default_factory=dict)
    value: Any = None
