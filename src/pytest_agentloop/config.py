"""`[tool.agentloop]` and the flags that override it."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from . import folders
from .errors import UsageError
from .text import nearest

MODEL_ALIASES = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6"}
_FLAGS = {"max-retries": "max_retries", "model": "model", "max-cost": "max_cost_usd"}

Argv = Annotated[list[str], Field(min_length=1)]
Name = Annotated[str, Field(min_length=1)]
Effort = Literal["low", "medium", "high", "xhigh", "max"]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class AgentSettings(_Table):
    model: Name | None = None
    effort: Effort | None = None
    prompt_file: Name | None = None
    writable: list[str] | None = None
    command: Argv | None = None


class Settings(_Table):
    max_retries: int = Field(default=10, ge=0)
    auto_git_commit: bool = True
    results_path: Name = folders.RESULTS
    default_ttl_days: float = Field(default=1, gt=0)
    context_tokens: int = Field(default=128_000, ge=4_000)
    model: Name = MODEL_ALIASES["sonnet"]
    max_cost_usd: float = Field(default=5.0, gt=0)
    test_timeout: float = Field(default=300, gt=0)
    challenges: int = Field(default=3, ge=0)
    run_tool: bool = True
    prepare: list[Argv] = []
    checks: list[Argv] = []
    backend: Literal["anthropic", "bedrock", "vertex", "foundry"] = "anthropic"
    confine: bool = True
    confine_writable: list[str] = []
    confine_readable: list[str] = []
    pass_env: list[str] = []
    agents: dict[str, AgentSettings] = {}

    def agent(self, name: str) -> AgentSettings:
        return self.agents.get(name) or AgentSettings()


def load(table: dict[str, Any], flags: dict[str, Any]) -> Settings:
    """A flag beats the table, and the table beats the default."""
    table = _validated(table, "[tool.agentloop] of pyproject.toml").model_dump()
    table |= {key: flags[flag] for flag, key in _FLAGS.items() if flag in flags}
    if flags.get("no-commit"):
        table["auto_git_commit"] = False
    if "model" in flags:
        table["agents"] = {name: {**agent, "model": None} for name, agent in table["agents"].items()}
    return _validated(table, "the --agent-* options")


def _validated(table: dict[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        known = [*Settings.model_fields, *AgentSettings.model_fields]
        raise UsageError(f"Bad settings in {source}:\n{explain(error, known)}") from None


def explain(error: ValidationError, known: Iterable[str] = ()) -> str:
    """One line for each problem, naming its place."""
    lines = []
    for problem in error.errors():
        place, message = ".".join(map(str, problem["loc"])), problem["msg"]
        if problem["type"] == "extra_forbidden":
            message = f"unknown name. {nearest(str(problem['loc'][-1]), known)}"
        lines.append(f"  {place}: {message}" if place else f"  {message}")
    return "\n".join(lines)
