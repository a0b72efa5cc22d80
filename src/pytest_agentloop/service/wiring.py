"""Builds the parts of a run."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from .. import folders
from ..agents.brief import Brief
from ..agents.caller import Caller
from ..agents.external import External
from ..agents.turns import Turns
from ..api import Workflow
from ..api.engine import Engine
from ..errors import UsageError
from ..events import Step, Usage
from ..judge.pipeline import Judge
from ..kernel.journal import Journal, of_kind
from ..kernel.steps import Steps
from ..models.claude import Claude
from ..models.protocol import Model, Offered
from ..project.deliver import Checkout
from ..project.store import Store
from ..reports import html
from ..sandbox import confine, installed
from ..sandbox.pool import Sandboxes
from ..sandbox.setup import Command, Setup
from ..workflows import prompts
from . import runs
from .project import Project, search_path
from .request import Host, Request


def choose_model(project: Project, host: Host) -> Model:
    offered = host.model or (host.hooks and host.hooks.pytest_agentloop_model(settings=project.settings))
    return Offered(offered) if offered else Claude(project.settings.backend, host.sdk)


def ready_model(project: Project, model: Model, workflow: Workflow) -> Project:
    """Refuses a run that could make no request, and uses the wait for the first reply to load what comes later."""
    settings, coder = project.settings, project.settings.agent("coder")
    uses_programs = any(agent.command for agent in settings.agents.values())
    try:
        if workflow.needs_model or coder.command:
            model.check()
    except UsageError:
        if not uses_programs:
            raise
        # With no model to be had, a fresh start of the coder's program is the challenger.
        agents = {"challenger": coder.model_copy(update={"writable": None, "prompt_file": None})} | settings.agents
        return dataclasses.replace(project, settings=settings.model_copy(update={"agents": agents}))

    def load() -> None:
        with contextlib.suppress(Exception):  # Whatever needs these meets the same error, and reports it.
            model.warm_up()
            model.price(settings.model, Usage())
            html.template()

    if workflow.needs_model:
        threading.Thread(target=load, daemon=True).start()
    return project


def setup(project: Project, request: Request, host: Host, folder: Path, outside: list[str]) -> Setup:
    cwd, outputs = Path(request.cwd), [Path(path) for path in request.outputs]
    if host.coverage:
        outputs.append(Path(host.coverage["data_file"]).parent)
    command = Command(
        cwd,
        [project.secrets.reveal(argument) for argument in request.pytest_args],
        request.import_first,
        outputs,
        cwd / os.environ.get("COVERAGE_FILE", ".coverage") if request.appends_coverage else None,
        host.coverage,
    )
    return Setup(
        project.repository,
        project.home,
        folder,
        project.settings,
        project.secrets,
        confine.best_method() if project.settings.confine else "none",
        command,
        {**os.environ, "PATH": search_path(), "PY_COLORS": str(int(host.terminal.colour))},
        outside,
        project.keys,
        installed.find(project.repository, project.home),
    )


@contextlib.contextmanager
def engine(
    setup: Setup, request: Request, model: Model, journal: Journal, store: Store, checkout: Checkout
) -> Iterator[Engine]:
    steps = Steps(journal)

    def model_seconds() -> float:
        return sum(step.seconds for step in of_kind(Step, journal.events) if step.spent)

    with contextlib.closing(Sandboxes(setup, steps)) as sandboxes:
        yield Engine(
            setup.results.name,
            steps,
            store,
            sandboxes,
            Judge(sandboxes, model_seconds),
            checkout,
            Turns(steps, Caller(model, steps, setup.settings.max_cost_usd), Brief(sandboxes), sandboxes),
            External(steps, sandboxes),
            prompts.prompt,
            request.options,
            lambda run_id: runs.events(folders.find_run(setup.home, run_id)),
        )
