"""Builds the parts of a run."""

import contextlib
import os
import shutil
import sys
import sysconfig
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import config, folders
from ..agents import budget
from ..agents.brief import Brief
from ..agents.caller import Caller
from ..agents.claude import Claude
from ..agents.external import External
from ..agents.model import Model, Usage
from ..agents.turns import Turns
from ..api.engine import Engine
from ..errors import UsageError
from ..kernel.journal import Journal
from ..kernel.steps import Steps
from ..redaction import Secrets, is_secret_file
from ..runner import confine, installed
from ..runner.protocol import WORKER_VARIABLE, Launch
from ..runner.workers import Workers
from ..text import listed
from ..verdict.lab import Lab
from ..workflows import prompts
from ..workspace import files
from ..workspace.commit import Committer
from ..workspace.git import Git
from ..workspace.policy import Policy
from ..workspace.shield import Shield
from ..workspace.tree import Tree
from . import runs
from .request import Host, Request


@dataclass(frozen=True)
class Project:
    """What is known before a run starts. Opening one spends nothing and changes nothing."""

    git: Git
    home: Path
    settings: config.Settings
    secrets: Secrets
    withheld: list[str]

    @classmethod
    def open(cls, home: Path, settings: config.Settings) -> "Project":
        withheld = confine.credentials(os.environ, settings.backend, settings.pass_env)
        git = Git(home, withheld)
        dotenvs = [path for folder in {home, Path.cwd(), git.root} for path in folder.glob("*.env*")]
        dotenvs += [git.root / path for path in git.dotenv_candidates()]
        return cls(git, home, settings, Secrets(os.environ, dotenvs, git.holding), withheld)

    @property
    def results(self) -> Path:
        return (self.home / Path(self.settings.results_path).expanduser()).resolve()

    @property
    def private(self) -> Path:
        """For what must not be published with the results."""
        return self.git.folder / "agentloop"

    def require_programs(self) -> None:
        settings = self.settings
        commands = [
            *settings.prepare,
            *settings.checks,
            *(agent.command for agent in settings.agents.values() if agent.command),
        ]
        for program, *_ in commands:
            if not (shutil.which(program, path=_path()) or shutil.which(self.home / program)):
                raise UsageError(f"[tool.agentloop] names the program {program}, which was not found. Install it.")
        for name, agent in settings.agents.items():
            if agent.prompt_file and not (self.home / agent.prompt_file).is_file():
                raise UsageError(
                    f"[tool.agentloop.agents.{name}]: there is no prompt_file {self.home / agent.prompt_file}."
                )


def choose_model(project: Project, host: Host) -> Model:
    offered = host.model or (host.hooks and host.hooks.pytest_agentloop_model(settings=project.settings))
    return offered or Claude(project.settings.backend)


def warm_up(model: Model, name: str) -> None:
    """Imports the SDK and the prices while other work goes on."""

    def load() -> None:
        with contextlib.suppress(Exception):  # The first request meets the same error, and reports it.
            if isinstance(model, Claude):
                model.connect()
            budget.price(name, Usage())

    threading.Thread(target=load, daemon=True).start()


@contextlib.contextmanager
def engine(
    project: Project, request: Request, host: Host, model: Model, folder: Path, journal: Journal
) -> Iterator[tuple[Engine, list[str]]]:
    """Yields the engine, and the header that describes it."""
    git, home, settings, secrets = project.git, project.home, project.settings, project.secrets
    private = project.private / folder.name
    store = files.Store(folder / "objects", private / "objects", secrets)

    def keep(path: str, file: files.File) -> None:
        secret = is_secret_file(path) or secrets.occur_in(file.data) or ".git/" in path
        target = (private if secret else folder) / "kept" / f"{path.replace('../', '')}.{file.ref[-8:]}.kept"
        if not target.exists():
            files.replace(target, files.File(file.data))
            journal.append("notice", line=f"kept a copy of {path} as {os.path.relpath(target, request.cwd)}")

    tree = Tree(git, journal, store, keep)
    steps = Steps(journal, tree.align, host.terminal.ask if host.interactive else lambda question, detail: None)
    outputs = [Path(path) for path in request.outputs]
    shadowed = installed.find(git, home)
    env = {name: value for name, value in os.environ.items() if name not in project.withheld}
    env |= {WORKER_VARIABLE: "1", "PATH": _path(), "PY_COLORS": str(int(host.terminal.colour))}
    env.setdefault("COLUMNS", str(shutil.get_terminal_size().columns))
    if shadowed.folders:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [*shadowed.folders, env.get("PYTHONPATH")]))
    confinement = _confinement(project, folder, outputs)
    args = [secrets.reveal(arg) for arg in request.pytest_args]
    workers = Workers(
        Launch(str(git.root), args, request.import_first, shadowed.built), Path(request.cwd), env, confinement, secrets
    )
    policy, shield = Policy(tree, home), Shield(tree, private / "vault", outputs, folder)
    appended = Path(request.cwd, os.environ.get("COVERAGE_FILE", ".coverage")) if request.appends_coverage else None
    lab = Lab(steps, settings, tree, policy, shield, workers, confinement, secrets, home, env, host.coverage, appended)
    brief = Brief(tree, home, settings)
    header = [
        f"agentloop: {request.workflow}, run {folder.name}",
        f"model: {settings.model}; at most {settings.max_retries} retries and ${settings.max_cost_usd:g}; "
        f"confinement: {confinement.method}",
        *[f"importing {listed(shadowed.names)} from the checkout, not from the installed copy"] * bool(shadowed.names),
    ]
    try:
        yield (
            Engine(
                folder.name,
                lab,
                Turns(steps, Caller(model, steps, settings.max_cost_usd), tree, policy, brief, secrets, settings),
                External(steps, tree, policy, secrets, confinement, settings.test_timeout),
                brief,
                Committer(tree, journal, folder.name, confine.keeper(gentle=True)),
                prompts.instructions(),
                request.options,
                lambda run_id: runs.events(folders.find_run(home, run_id)),
            ),
            header,
        )
    finally:
        workers.close()
        shield.close()
        with contextlib.suppress(OSError):
            private.rmdir()


def _path() -> str:
    """The environment's own programs are found even if it was not activated."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])


def _confinement(project: Project, folder: Path, outputs: list[Path]) -> confine.Confinement:
    git, settings = project.git, project.settings
    if not settings.confine:
        return confine.Confinement("none")
    extra = [project.home / Path(path).expanduser() for path in settings.confine_writable]
    for path in (path for path in outputs if not path.is_relative_to(git.root) and not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch() if path.suffix else path.mkdir()
    environment = (Path(sysconfig.get_path(part)).resolve() for part in ("purelib", "platlib", "scripts"))
    read_only = [git.folder, git.common, git.root / ".git", *(path for path in environment if git.root in path.parents)]
    hidden = [
        folder,
        project.private,
        *([] if "ANTHROPIC_CONFIG_DIR" in settings.pass_env else confine.credential_files()),
    ]
    return confine.Confinement(confine.best_method(), [git.root, *outputs, *extra], read_only, hidden)
