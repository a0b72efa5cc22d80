"""Starting, resuming and cancelling runs."""

import contextlib
import dataclasses
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any

import filelock

from .. import config, folders
from ..agents.claude import Claude
from ..api import Run, Workflow
from ..api.engine import Engine
from ..errors import Failed, Stopped, UsageError
from ..kernel import steps, values
from ..kernel.journal import FORMAT, Journal
from ..reports.folder import Folder
from ..reports.summary import Summary, last_session, summarise
from ..text import listed
from ..verdict.findings import Session
from ..workflows.fix import fix
from ..workspace import files, tree
from . import catalog, ending, runs, wiring
from .request import Host, Request
from .supervise import catching_signals, supervise
from .wiring import Project

_UNFINISHED = ("waiting", "paused", "interrupted")


def start(request: Request, host: Host, workflow: Workflow | None = None) -> Summary:
    home = Path(request.home)
    project = Project.open(home, config.load(home, request.options))
    workflow = workflow or catalog.find(request.workflow, home, Path(request.cwd), host.hooks)
    workflow.arguments(request.args)
    hide = project.secrets.hide_all
    request = dataclasses.replace(request, args=hide(request.args), pytest_args=hide(request.pytest_args))
    folder = project.results / folders.new_run_id()
    with _only_run(project, folder):
        return _execute(project, request, host, workflow, folder)


def resume(
    folder: Path, options: dict[str, Any], host: Host, *, answer: bool | None = None, workflow: Workflow | None = None
) -> Summary:
    """With `answer`, the gate that the run waits at is answered first."""
    summary, request = runs.status(folder), stored_request(folder)
    if summary.status == "cancelled":
        raise UsageError(f"Run {folder.name} was cancelled. Its work is in {folder / 'change.patch'}.")
    if answer is not None and not summary.gate:
        raise UsageError(f"Run {folder.name} is {summary.status}, and not waiting for an answer.")
    request, home = dataclasses.replace(request, options=request.options | options), Path(request.home)
    project = Project.open(home, config.load(home, request.options))
    workflow = workflow or catalog.find(request.workflow, home, Path(request.cwd), host.hooks)
    with _only_run(project, folder):
        return _execute(project, request, host, workflow, folder, answer)


def cancel(folder: Path, host: Host) -> Summary:
    while runs.is_live(folder):
        runs.signal(folder, "cancel")
        time.sleep(0.05)
    summary, request = runs.status(folder), stored_request(folder)
    if summary.status == "passed":
        raise UsageError(f"Run {folder.name} has passed, so there is nothing to cancel.")
    if summary.status == "cancelled":
        host.terminal.show(summary, folder, [])
        return summary
    # Default settings, since broken ones must not stand between a user and their tree.
    project = Project.open(Path(request.home), config.Settings(confine=False))
    with _only_run(project, folder):
        return _execute(project, request, host, None, folder)


def stored_request(folder: Path) -> Request:
    """With the options of its latest resume, and its paths following the project if that has moved."""
    events = runs.events(folder)
    options = [event["options"] for event in events if event["kind"] in ("started", "resumed")][-1]
    request = values.load(Request, {**events[0]["request"], "options": options})
    home = str((folder / events[0]["home"]).resolve())
    if home == request.home or not Path(home).is_dir() or events[0]["home"].strip("./"):
        return request

    def moved(value: Any) -> Any:
        return [moved(item) for item in value] if isinstance(value, list) else value.replace(request.home, home, 1)

    names = ("home", "cwd", "pytest_args", "import_first", "outputs", "junit")
    return dataclasses.replace(request, **{name: moved(getattr(request, name)) for name in names})


@contextlib.contextmanager
def _only_run(project: Project, folder: Path) -> Iterator[None]:
    """One run at a time in a checkout."""
    project.private.mkdir(exist_ok=True)
    active, lock = project.private / "active", filelock.FileLock(project.private / "lock")
    try:
        lock.acquire(timeout=0.3)
    except filelock.Timeout:
        other = Path(active.read_text()).name if active.exists() else "of another process"
        raise UsageError(
            f"Run {other} is active in this checkout. Wait for it, or run: agentloop cancel {other}"
        ) from None
    try:
        if active.exists() and (previous := Path(active.read_text())) != folder:
            _require_finished(project, previous)
        files.replace(active, files.File(str(folder).encode()), sync=False)
        yield
    finally:
        lock.release()


def _require_finished(project: Project, folder: Path) -> None:
    """Another run's half-done work would be taken for the user's own."""
    try:
        status, placed = runs.status(folder).status, tree.placed(runs.events(folder))
    except (UsageError, OSError):
        return
    on_disk = [
        path for path, (change, _) in placed.items() if files.ref(files.read(project.git.root / path)) == change.after
    ]
    uncommitted = set(on_disk) & {*(found := project.git.status()).changed, *found.untracked} if on_disk else set()
    if status in _UNFINISHED and uncommitted:
        verb = "approve" if status == "waiting" else "resume"
        raise UsageError(
            f"Run {folder.name} is {status}, and its changes to {listed(sorted(uncommitted))} are still in the tree. "
            f"First run `agentloop {verb} {folder.name}` or `agentloop cancel {folder.name}`."
        )


def _execute(
    project: Project, request: Request, host: Host, workflow: Workflow | None, folder: Path, answer: bool | None = None
) -> Summary:
    """Without a workflow, the run is cancelled."""
    model = wiring.choose_model(project, host)
    if workflow:
        project.git.require_idle()
        project.require_programs()
        uses_commands = any(agent.command for agent in project.settings.agents.values())
        if workflow.needs_model and isinstance(model, Claude) and not uses_commands and not folder.exists():
            model.check()
    host.before_run()
    with (
        _journal(folder) as journal,
        wiring.engine(project, request, host, model, folder, journal) as (engine, header),
        catching_signals(engine.lab.steps),
    ):
        _begin(engine, request, host, folder, header, answer)
        if workflow:
            engine.lab.workers.warm_up()
        if workflow and workflow.needs_model:
            wiring.warm_up(model, project.settings.model)
        _run(engine, request, host, workflow, folder)
    summary = summarise(journal.events)
    if workflow is fix and summary.status == "passed" and not any(e.get("name") == "round" for e in journal.events):
        session = last_session(journal.events)
        _discard(folder, host, session)
        summary.exit_code = 5 if session and session["status"] == 5 else 0
    else:
        host.terminal.conclude(journal.events, folder)
        host.after_run(journal.events)
    return summary


@contextlib.contextmanager
def _journal(folder: Path) -> Iterator[Journal]:
    try:
        files.replace(folder / ".gitignore", files.File(b"*\n"), sync=False)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise UsageError(
            f"The results folder cannot be made ({error}). Set results_path in [tool.agentloop]."
        ) from None
    (folder / runs.CONTROL).unlink(missing_ok=True)
    with filelock.FileLock(folder / runs.LOCK), contextlib.closing(Journal(folder / folders.JOURNAL)) as journal:
        yield journal


def _begin(engine: Engine, request: Request, host: Host, folder: Path, header: list[str], answer: bool | None) -> None:
    lab, journal = engine.lab, engine.lab.steps.journal
    before = summarise(journal.events) if journal.events else None
    host.terminal.recall(journal.events)
    views = Folder(folder, journal.events, Path(request.junit) if request.junit else None, lab.secrets)
    journal.listeners += [views.hear, host.terminal.hear, host.listener]
    if host.hooks:
        notify = host.hooks.pytest_agentloop_event
        journal.listeners.append(lambda event: event["kind"] != "doing" and notify(event=MappingProxyType(event)))
    common = {"header": header, "options": request.options}
    common["settings"] = lab.secrets.hide_all(lab.settings.model_dump(exclude_none=True))
    if not before:
        home = os.path.relpath(lab.home, folder)
        journal.append("started", format=FORMAT, run_id=folder.name, home=home, request=values.dump(request), **common)
        return
    journal.append("resumed", retest=before.status == "failed", **common)
    if answer is not None and before.gate:
        steps.answer(journal, before.gate, approved=answer)
    lab.steps.recall()


def _run(engine: Engine, request: Request, host: Host, workflow: Workflow | None, folder: Path) -> None:
    lab, run = engine.lab, Run(engine)
    shown: list[Session | None] = [None]

    def work() -> None:
        lab.tree.recover()
        engine.committer.recover()
        if put_back := lab.shield.recover(lab.policy.protects):
            lab.steps.journal.append("notice", line=f"put back what the last test run had done to {listed(put_back)}")
        if not workflow:
            raise Stopped("cancelled", "Cancelled on request.")
        try:
            workflow(run, **workflow.arguments(request.args))
            if not workflow.keep:
                run.conclude()
        except Failed as failure:
            shown[0] = None if ending.is_disk_full(failure) else ending.show_best_attempt(run, lab)
            raise
        lab.tree.align()

    error = supervise(work, lab.steps, folder, host.terminal.pulse)
    keep = bool(request.options.get("keep") or (workflow and workflow.keep))
    ending.end(lab, error, workflow, shown[0], keep=keep)


def _discard(folder: Path, host: Host, session: dict[str, Any] | None) -> None:
    """`--agent-fix` with nothing to fix is plain pytest, and leaves nothing behind."""
    shutil.rmtree(folder)
    with contextlib.suppress(OSError):
        folder.parent.rmdir()
    host.terminal.say(session["output"].rstrip() if session else "", colour=host.terminal.colour)
