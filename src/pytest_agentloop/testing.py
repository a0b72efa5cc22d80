"""For testing workflows with no key: a model that follows a script, and a way to run a workflow with it."""

import io
from pathlib import Path
from typing import Any

from . import folders
from .api import Workflow
from .models.scripted import ScriptedModel, call
from .reports.summary import Summary
from .reports.terminal import Terminal
from .service import control
from .service import request as service

__all__ = ["ScriptedModel", "call", "resume_workflow", "run_workflow"]


def run_workflow(workflow: Workflow, project: Path, model: ScriptedModel, /, **args: Any) -> Summary:
    """Runs a workflow in a git repository. Only the model is scripted: tests, patches and commits are real."""
    home = str(project.resolve())
    return control.start(service.Request(workflow.name, home, home, args), _host(model), workflow)


def resume_workflow(
    workflow: Workflow, project: Path, model: ScriptedModel, /, *, approve: bool | None = None
) -> Summary:
    """Resumes the project's latest run, first answering its gate if `approve` is given."""
    return control.resume(
        folders.find_run(project.resolve(), None), {}, _host(model), answer=approve, workflow=workflow
    )


def _host(model: ScriptedModel) -> service.Host:
    return service.Host(Terminal(io.StringIO()), model=model)
