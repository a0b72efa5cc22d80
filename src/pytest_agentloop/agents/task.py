"""What an agent is asked to do in one turn, and what comes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..config import AgentSettings
from ..events import Patch
from ..project.policy import Policy
from ..project.store import Tree


@dataclass(frozen=True)
class Subject:
    """What a run is about, which decides the code that its agents are shown."""

    text: str = ""
    tests: tuple[str, ...] = ()  # Failing tests, whose calls are followed.


@dataclass(frozen=True)
class Task:
    agent: str
    prompt: str
    instructions: str
    settings: AgentSettings
    policy: Policy
    base: Tree
    subject: Subject
    sees_project: bool = True
    may_dispute: bool = False
    result: Any = None
    news: Callable[[], str] = str  # What has been found out meanwhile. It joins the next request, once.


@dataclass(frozen=True)
class Turn:
    """`ending` is the tool that ended it: finish, dispute, give_up or rule. It is empty if the agent was stopped."""

    text: str
    patch: Patch = field(default_factory=dict)
    ending: str = "finish"
    said: dict[str, Any] = field(default_factory=dict)
    value: Any = None
    requests: int = 0
    grants: list[str] = field(default_factory=list)  # The files of its patch that it may write even if they are tests.
