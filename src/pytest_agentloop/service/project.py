"""What is known before a run starts. Finding it out spends nothing and changes nothing."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from .. import config, folders
from ..errors import UsageError
from ..project import private
from ..project.repository import Repository
from ..redaction import Secrets
from . import comparison
from .request import Request


@dataclass(frozen=True)
class Project:
    repository: Repository
    home: Path
    settings: config.Settings
    secrets: Secrets
    keys: list[str]

    @classmethod
    def open(cls, repository: Repository, home: Path, settings: config.Settings) -> "Project":
        found = private.find(repository)
        return cls(repository, home, settings, Secrets(os.environ, found.settings, repository.holding), found.keys)

    @property
    def results(self) -> Path:
        return (self.home / Path(self.settings.results_path).expanduser()).resolve()

    def store_of(self, run_id: str) -> Path:
        return self.repository.private / "runs" / run_id

    def require_programs(self, *, of_agents: bool) -> None:
        settings = self.settings
        agents = settings.agents if of_agents else {}
        commands = [*settings.checks, *(settings.prepare if of_agents else ())]
        for program, *_ in commands + [agent.command for agent in agents.values() if agent.command]:
            if not (shutil.which(program, path=search_path()) or shutil.which(self.home / program)):
                raise UsageError(f"[tool.agentloop] names the program {program}, which was not found. Install it.")
        for name, agent in agents.items():
            if agent.prompt_file and not (self.home / agent.prompt_file).is_file():
                raise UsageError(
                    f"[tool.agentloop.agents.{name}]: there is no prompt_file {self.home / agent.prompt_file}."
                )


def settings_of(repository: Repository, request: Request) -> config.Settings:
    home = Path(request.home)
    table = comparison.settings_table(repository, home, request.base) if request.base else folders.settings_table(home)
    return config.load(table, request.options)


def search_path() -> str:
    """The environment's own programs are found even if it was not activated."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
