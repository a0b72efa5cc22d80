"""For testing workflows with no key: a model that follows a script, and a way to run a workflow with it."""

import io
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import folders
from .agents.model import Block, Reply, Request
from .api import Failed, Workflow
from .reports.summary import Summary
from .reports.terminal import Terminal
from .service import control
from .service import request as service

__all__ = ["ScriptedModel", "call", "resume_workflow", "run_workflow"]


def call(tool: str, /, **inputs: Any) -> Block:
    """One tool call of a scripted reply."""
    return {"type": "tool_use", "name": tool, "input": inputs}


class ScriptedModel:
    """Gives each agent its next reply: a list of calls, or a function from the request to such a list."""

    def __init__(self, script: Mapping[str, Sequence[list[Block] | Callable[[Request], list[Block]]]]) -> None:
        self._script = {agent: list(replies) for agent, replies in script.items()}
        self._ids = itertools.count()
        self.requests: list[Request] = []

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        self.requests.append(request)
        if replies := self._script.get(request.agent):
            reply = replies.pop(0)
        elif "/" in request.agent:
            reply = [call("finish", summary="Nothing to add.")]
        else:
            raise Failed(f"The script has no reply left for the {request.agent}.")
        blocks = reply(request) if callable(reply) else reply
        return Reply([{**block, "id": f"scripted_{next(self._ids)}"} for block in blocks], "tool_use")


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
