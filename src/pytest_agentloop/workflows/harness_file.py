"""`harness.json`: its shape, and what is wrong with it."""

import json
import re
from pathlib import PurePosixPath, PureWindowsPath

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.alias_generators import to_camel

from ..api import UsageError
from ..config import explain
from ..text import nearest

PLACES = (".agentloop/harness.json", ".wrangler/harness.json")
NO_HARNESS = (
    f"There is no {PLACES[0]} or {PLACES[1]} here. "
    "To start with a planner, a generator and an evaluator, run: agentloop init --harness"
)


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Agent(_Part):
    role: str = ""
    prompt_file: str
    subagent_type: str = "executor"
    model: str | None = None


class Handoff(_Part):
    sender: str = Field(alias="from")
    to: str
    artifact: str = ""
    filename: str
    iterable: bool = False

    @field_validator("filename")
    @classmethod
    def _stays_in_its_folder(cls, name: str) -> str:
        if name in ("", ".", "..") or PureWindowsPath(name).name != name or not name.isprintable():
            raise ValueError(f"{name!r} must be a plain file name, which cannot leave the sprint folder")
        return name

    def name(self, number: int) -> str:
        return self.filename.replace("{n}", f"{number:02}")

    def latest(self, names: list[str]) -> tuple[int, str | None]:
        """The highest number among these files, and its file."""
        pattern = re.escape(self.filename).replace(r"\{n\}", r"(\d{1,9})")
        found = [
            (int(match[1]) if match.groups() else 0, name) for name in names if (match := re.fullmatch(pattern, name))
        ]
        return max(found, default=(0, None))


class Cycle(_Part):
    sender: str = Field(alias="from")
    to: str
    max_iterations: int = Field(default=5, ge=1)
    pass_threshold: float = Field(default=80, ge=0, le=100)


class Flow(_Part):
    sequence: list[str] = Field(min_length=1)
    handoffs: list[Handoff] = []
    loops: list[Cycle] = []


class Harness(_Part):
    name: str = ""
    current_sprint: int = Field(default=1, ge=0)
    agents: dict[str, Agent]
    workflow: Flow

    def require(self, agent: str) -> None:
        if agent not in self.agents:
            raise UsageError(
                f"The harness has no agent {agent}. It has: {', '.join(self.agents)}. "
                f"Start with: agentloop harness {self.workflow.sequence[0]}"
            )


def parse(path: str, text: str) -> Harness:
    try:
        harness = Harness.model_validate(json.loads(text))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg}") from None
    except ValidationError as error:
        raise UsageError(f"{path} is not a valid harness:\n{explain(error)}") from None
    flow = harness.workflow
    places = {f"sequence.{index}": (name, list(harness.agents)) for index, name in enumerate(flow.sequence)}
    for index, loop in enumerate(flow.loops):
        places |= {f"loops.{index}.from": (loop.sender, flow.sequence), f"loops.{index}.to": (loop.to, flow.sequence)}
    for index, handoff in enumerate(flow.handoffs):
        places[f"handoffs.{index}.from"] = (handoff.sender, list(harness.agents))
        places[f"handoffs.{index}.to"] = (handoff.to, [*harness.agents, "user", "all"])
    for place, (name, known) in places.items():
        if name not in known:
            raise UsageError(f"{path}: workflow.{place}: there is no such agent as {name}. {nearest(name, known)}")
    for index, loop in enumerate(flow.loops):
        if not any(handoff.sender == loop.sender for handoff in flow.handoffs):
            raise UsageError(f"{path}: workflow.loops.{index}: {loop.sender} has no handoff to give its score in.")
    return harness


def folder_of(path: str) -> str:
    return str(PurePosixPath(path).parent)
