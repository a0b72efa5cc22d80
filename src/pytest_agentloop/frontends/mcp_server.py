"""`agentloop mcp`: the workflow tools over stdio. Runs live in their own processes, so they outlast the client."""

import argparse
import asyncio
import json
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

from .. import folders
from .. import options as cli_options
from ..errors import UsageError
from ..events import Event
from ..reports.summary import Summary
from ..service import runs
from ..text import nearest
from . import background

T = TypeVar("T")

_INSTRUCTIONS = (
    "Runs pytest-agentloop workflows in this project. `implement` takes a `spec`, and ends in a tested commit. "
    "`verify` judges the working tree against a `base` branch, with no model. "
    "Only a status of `passed` is success. A run that is `waiting` needs a person: show them its `gate` and `next`."
)
_ANSWER_NO_GATE = ("max-retries", "max-cost", "model", "no-commit", "keep", "allow-existing-failures")


class Runs(BaseModel):
    runs: list[Summary]


class Workflows(BaseModel):
    workflows: list[dict[str, str]]


async def workflow_run(
    name: str,
    context: Context,
    args: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
    pytest_args: list[str] | None = None,
    wait: bool = False,
) -> Summary:
    """Start a workflow and return at once. With `wait`, report its progress and return when it stops.

    `options` are those of the command line, such as {"max-retries": 3, "no-commit": true}.
    """
    words = [
        "run",
        *_flags(options, {**cli_options.OVERRIDES, **cli_options.STARTING}),
        name,
        "--",
        *(pytest_args or []),
    ]
    return await workflow_status(context, await _call(background.detach, words, args), wait)


async def workflow_status(context: Context, run_id: str | None = None, wait: bool = False) -> Summary:
    """A run's summary; by default the latest run's. With `wait`, report its progress and return when it stops."""
    folder = await _call(_find, run_id)
    if wait:
        events, done = runs.follow(folder), 0
        while (event := await _call(next, events, False)) is not False:
            if isinstance(event, Event) and event.line:
                done += 1
                await context.report_progress(done, message=event.line)
    return await _call(runs.status, folder)


async def workflow_list() -> Runs:
    """The summaries of this project's runs, oldest first."""
    return Runs(runs=await _call(runs.every, Path.cwd()))


async def workflow_catalog() -> Workflows:
    """The workflows that can be run, with their arguments."""
    return Workflows(workflows=json.loads(await _call(_command, "workflows", "--json")))


async def workflow_pause(run_id: str | None = None) -> Summary:
    """Ask a run to pause once its current step is done."""
    return await _call(runs.pause, await _call(_find, run_id))


async def workflow_resume(
    context: Context, run_id: str | None = None, options: dict[str, Any] | None = None, wait: bool = False
) -> Summary:
    """Continue a paused, interrupted or failed run. `options` can change its limits. It does not answer a gate."""
    folder = await _call(_find, run_id)
    if (await _call(runs.status, folder)).status != "passed":
        await _call(background.detach, ["resume", folder.name, *_flags(options, _ANSWER_NO_GATE)])
    return await workflow_status(context, folder.name, wait)


async def workflow_tell(text: str, context: Context, run_id: str | None = None, wait: bool = False) -> Summary:
    """Add to the spec of a run that is running, waiting, paused or failed. The run goes on."""
    folder = await _call(_find, run_id)
    await _call(background.detach, ["tell", "--", text, folder.name])
    return await workflow_status(context, folder.name, wait)


async def workflow_cancel(run_id: str | None = None) -> Summary:
    """End a run. It delivers nothing."""
    folder = await _call(_find, run_id)
    await _call(_command, "cancel", folder.name)
    return await _call(runs.status, folder)


def run(arguments: argparse.Namespace) -> int:
    server = MCPServer("agentloop", instructions=_INSTRUCTIONS, log_level="WARNING")
    tools = (
        workflow_run,
        workflow_status,
        workflow_list,
        workflow_catalog,
        workflow_pause,
        workflow_resume,
        workflow_tell,
        workflow_cancel,
    )
    for tool in tools:
        server.tool()(tool)
    server.run()
    return 0


def _flags(options: dict[str, Any] | None, known: Collection[str]) -> list[str]:
    words = []
    for given, value in (options or {}).items():
        name = given.lstrip("-").replace("_", "-").removeprefix("agent-")
        if name in cli_options.OVERRIDES and name not in known:
            raise ToolError(f"{given} would answer for a person. Ask them to run: agentloop resume --{name} ...")
        if name not in known:
            raise ToolError(f"There is no option {given} here. {nearest(name, known)}")
        for each in value if isinstance(value, list) else [value]:
            if each is not False and each is not None:
                words.append(f"--{name}" if each is True else f"--{name}={each}")
    return words


def _find(run_id: str | None) -> Path:
    return folders.find_run(Path.cwd(), run_id)


def _command(*args: str) -> str:
    """In another process, since a workflow's file may print, and stdout carries the protocol."""
    command = [sys.executable, "-P", "-m", "pytest_agentloop", *args]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise UsageError(done.stderr.strip())
    return done.stdout


async def _call(function: Callable[..., T], *args: object) -> T:
    try:
        return await asyncio.to_thread(function, *args)
    except UsageError as error:
        raise ToolError(str(error)) from None
