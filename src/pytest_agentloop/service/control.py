"""Starting, resuming, steering and cancelling runs."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from .. import config, folders
from ..api import Workflow
from ..api.definition import LONGEST_SPEC
from ..errors import UsageError
from ..events import Opened, Started
from ..kernel import values
from ..kernel.journal import of_kind
from ..project import files
from ..project.repository import Repository
from ..reports.summary import Summary
from ..sandbox import places
from ..text import encodable
from . import catalog, comparison, runs, wiring
from .project import Project, settings_of
from .request import Host, Request
from .sitting import Sitting


def start(request: Request, host: Host, workflow: Workflow | None = None) -> Summary:
    home = Path(request.home)
    repository = Repository.around(home)
    workflow = workflow or catalog.find(request.workflow, home, Path(request.cwd), host.hooks)
    arguments = workflow.arguments(request.args)
    if workflow.against:
        base = arguments.get(workflow.against) or comparison.default_base(repository)
        args = {**request.args, workflow.against: base}
        request = dataclasses.replace(request, args=args, base=comparison.merge_base(repository, base))
    project = Project.open(repository, home, settings_of(repository, request))
    hide = project.secrets.hide_all
    request = dataclasses.replace(request, args=hide(request.args), pytest_args=hide(request.pytest_args))
    return _carry_on(project, request, host, workflow, project.results / folders.new_run_id(), None)


def resume(
    folder: Path, options: dict[str, Any], host: Host, *, answer: bool | None = None, workflow: Workflow | None = None
) -> Summary:
    """With `answer`, the gate that the run waits at is answered first."""
    summary, request = runs.status(folder), stored_request(folder)
    if summary.status == "cancelled":
        raise UsageError(f"Run {folder.name} was cancelled. Its work is in {folder / 'change.patch'}.")
    if answer is not None and not summary.gate:
        raise UsageError(f"Run {folder.name} is {summary.status}, and not waiting for an answer.")
    if summary.status == "passed":
        _tidy(request, folder)
        host.terminal.show(summary, folder, [])
        return summary
    if request.base and summary.status == "failed":
        raise UsageError(
            f"Run {folder.name} has given its verdict. To judge the files as they are now: agentloop verify"
        )
    request, home = dataclasses.replace(request, options=request.options | options), Path(request.home)
    repository = Repository.around(home)
    project = Project.open(repository, home, settings_of(repository, request))
    workflow = workflow or catalog.find(request.workflow, home, Path(request.cwd), host.hooks)
    return _carry_on(project, request, host, workflow, folder, answer)


def tell(folder: Path, addition: str) -> bool:
    """Leaves an addition to the spec. Returns whether the run's own process will take it; if not, resume it."""
    status, request = runs.status(folder).status, stored_request(folder)
    if status in ("passed", "cancelled"):
        follow_up = f"pytest --agent-implement '<spec>' --agent-continue {folder.name}"
        raise UsageError(f"Run {folder.name} is over: it is {status}. To build on it: {follow_up}")
    if request.base:
        raise UsageError(f"Run {folder.name} only judges a change, so there is no agent to tell.")
    if not 0 < len(addition.strip()) <= LONGEST_SPEC - len(str(request.args.get("spec", ""))) - 2:
        raise UsageError(f"The text is empty, or makes the spec longer than {LONGEST_SPEC:,} characters.")
    runs.post(folder, encodable(addition.strip()))
    return runs.is_live(folder)


def cancel(folder: Path, host: Host) -> Summary:
    while runs.is_live(folder):
        runs.signal(folder, "cancel")
        time.sleep(0.05)
    summary, request = runs.status(folder), stored_request(folder)
    if summary.status == "passed":
        raise UsageError(f"Run {folder.name} has passed, so there is nothing to cancel.")
    if summary.status == "cancelled":
        _tidy(request, folder)
        host.terminal.show(summary, folder, [])
        return summary
    home, settings, workflow = Path(request.home), config.Settings(), None
    repository = Repository.around(home)
    # These serve only to replay the work so far into change.patch. Broken ones must not keep a run from ending.
    with contextlib.suppress(UsageError):
        settings = settings_of(repository, request)
        workflow = catalog.find(request.workflow, home, Path(request.cwd), host.hooks)
    project = Project.open(repository, home, settings)
    with _holding(folder):
        return Sitting(
            project, request, host, wiring.choose_model(project, host), workflow, folder, cancels=True
        ).hold()


def _tidy(request: Request, folder: Path) -> None:
    """A run that is over may have been killed before it had removed its snapshot and its sandboxes."""
    if runs.is_live(folder):
        return
    with contextlib.suppress(UsageError, OSError):  # Results can be read where their project is not.
        home = Path(request.home)
        project = Project.open(Repository.around(home), home, config.Settings())
        files.remove(project.store_of(folder.name))
        places.sweep(places.of_all_runs(project.repository.root))


def stored_request(folder: Path) -> Request:
    """With the options of its latest resume, and its paths following the project if that has moved."""
    events = runs.events(folder)
    (started,) = of_kind(Started, events)
    request = values.load(Request, {**started.request, "options": of_kind(Opened, events)[-1].options})
    home = str((folder / started.home).resolve())
    is_inside_the_project = not started.home.strip("./")
    if home == request.home or not is_inside_the_project:
        return request

    def moved(value: Any) -> Any:
        return [moved(item) for item in value] if isinstance(value, list) else value.replace(request.home, home, 1)

    names = ("home", "cwd", "pytest_args", "import_first", "outputs", "junit")
    return dataclasses.replace(request, **{name: moved(getattr(request, name)) for name in names})


def _carry_on(
    project: Project, request: Request, host: Host, workflow: Workflow, folder: Path, answer: bool | None
) -> Summary:
    """One sitting after another, for as long as a person has something new to say."""
    if not request.base and (operation := project.repository.operation()):
        raise UsageError(f"A git {operation} is in progress. Finish or abort it first.")
    project.require_programs(of_agents=not request.base)
    model = wiring.choose_model(project, host)
    project = wiring.ready_model(project, model, workflow)
    with _holding(folder):
        while True:
            summary = Sitting(project, request, host, model, workflow, folder, answer).hold()
            answer = None
            if runs.untold(folder) and summary.status in ("passed", "cancelled"):
                host.terminal.say("The run was over before it could take what you told it.")
            elif runs.untold(folder):
                continue
            if (
                not (summary.gate and host.interactive)
                or (answer := host.terminal.ask(summary.gate["question"])) is None
            ):
                return summary


@contextlib.contextmanager
def _holding(folder: Path) -> Iterator[None]:
    try:
        files.replace(folder / ".gitignore", files.File(b"*\n"), sync=False)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise UsageError(
            f"The results folder cannot be made ({error}). Set results_path in [tool.agentloop]."
        ) from None
    lock = filelock.FileLock(folder / runs.LOCK)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        raise UsageError(f"Run {folder.name} is running. Follow it with: agentloop watch {folder.name}") from None
    try:
        (folder / runs.CONTROL).unlink(missing_ok=True)
        yield
    finally:
        lock.release()
        if not (folder / folders.JOURNAL).exists():  # It was refused, or had nothing to do.
            files.remove(folder)
            with contextlib.suppress(OSError):
                folder.parent.rmdir()
