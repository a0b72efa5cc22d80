"""One process's work on a run, from opening its journal to the next stop."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ..api import Run, Workflow
from ..api.context import Context
from ..errors import Stopped, UsageError
from ..events import Doing, Edited, Ended, Event, Gate, Notice, Resumed, Started, Told
from ..folders import JOURNAL
from ..kernel import steps, values
from ..kernel.journal import FORMAT, Journal, of_kind, record_of
from ..models.protocol import Model
from ..project import files, snapshot
from ..project.deliver import Checkout
from ..project.snapshot import Snapshot
from ..project.store import Store
from ..reports.folder import Folder
from ..reports.summary import Summary, summarise
from ..sandbox import copy, places
from ..sandbox.setup import Setup
from ..text import count, listed, paragraphs
from . import comparison, ending, runs, upgrade, wiring
from .project import Project
from .request import Host, Request
from .supervise import catching_signals, supervise


@dataclass(frozen=True)
class Sitting:
    """`answer` is to the gate that the run waits at. The caller holds the run's lock."""

    project: Project
    request: Request
    host: Host
    model: Model
    workflow: Workflow | None
    folder: Path
    answer: bool | None = None
    cancels: bool = False

    def hold(self) -> Summary:
        project, place = self.project, self.project.store_of(self.folder.name)
        is_new = not (self.folder / JOURNAL).exists()
        with contextlib.closing(Store(project.repository, place)) as store:
            try:
                events, is_idle = self._work(store, is_new)
            except BaseException:
                if not (self.folder / JOURNAL).exists():
                    files.remove(place)
                raise
        summary = summarise(events)
        if summary.status in ("passed", "cancelled") or (self.request.base and summary.status == "failed"):
            files.remove(place)
        if is_idle:
            return self._step_aside(summary, events)
        goes_on = summary.status == "paused" and runs.untold(self.folder)
        if not goes_on:
            self.host.terminal.conclude(events, self.folder)
            self.host.after_run(events)
        return summary

    def _work(self, store: Store, is_new: bool) -> tuple[list[Event], bool]:
        project, repository = self.project, self.project.repository
        now = snapshot.take(repository, store)
        base = comparison.base_tree(repository, now, self.request.base).id if is_new and self.request.base else ""
        setup = wiring.setup(project, self.request, self.host, self.folder, now.outside)
        self.host.before_run()
        if not is_new:
            upgrade.migrate(self.folder, repository, store, approve=bool(self.answer))
        with contextlib.closing(Journal(self.folder / JOURNAL)) as journal:
            checkout = Checkout(repository, store, journal, self.folder, project.secrets)
            if is_new:
                self._start(journal, setup, now, base)
            elif summarise(journal.events).status == "passed":  # Its migration has finished it.
                return journal.events, False
            else:
                self._resume(journal, setup, store, checkout)
            with wiring.engine(setup, self.request, self.model, journal, store, checkout) as engine:
                context = Context(engine)
                self._run(context)
            return journal.events, context.state.is_idle

    def _start(self, journal: Journal, setup: Setup, now: Snapshot, base: str) -> None:
        self._listen(journal)
        home, request = os.path.relpath(self.project.home, self.folder), values.dump(self.request)
        opened = self._opened(setup)
        journal.append(Started(format=FORMAT, home=home, request=request, origin=now.origin, base=base, **opened))
        unsaved = [path for path in now.status.untracked if path.endswith((".py", "pyproject.toml"))]
        if unsaved and self.project.settings.auto_git_commit and self.workflow and self.workflow.needs_model:
            line = (
                f"git does not have {listed(unsaved, 3)} yet. A change that alters or imports that cannot be committed"
            )
            journal.append(Notice(line=f"{line}, and will be left in your files. To get a commit, commit yours first."))

    def _resume(self, journal: Journal, setup: Setup, store: Store, checkout: Checkout) -> None:
        before = summarise(journal.events)
        (started,) = of_kind(Started, journal.events)
        if not (self.cancels or store.has(started.origin.tree)):
            raise UsageError(f"The snapshot of run {self.folder.name} is gone from {store.folder}. Start a new run.")
        last = journal.events[-1]
        gate: Gate | None = last.gate if isinstance(last, Ended) else None
        self._listen(journal)
        retest = before.status == "failed" or bool(gate and gate.recheck and self.answer is None)
        journal.append(Resumed(retest=retest and not self.cancels, **self._opened(setup)))
        self._take_edits(journal, store)
        checkout.recover(resuming=not self.cancels)
        if gate and self.answer is not None:
            steps.answer(journal, gate, approved=self.answer)
        for path in runs.untold(self.folder):
            addition = self.project.secrets.hide(path.read_text("utf-8"))
            journal.append(Told(addition=addition, line="added to the spec:", text=addition))
            path.unlink()

    def _take_edits(self, journal: Journal, store: Store) -> None:
        """From the folder that was left for a person. Without its record, the folder is swept away."""
        left = [ended.folder for ended in of_kind(Ended, journal.events)[-1:] if ended.folder]
        if not (left and (record := places.record_of(left[0]))):
            return
        repository = self.project.repository
        if patch := copy.edits_since(record, repository, store):
            journal.append(Edited(patch=patch))
        # A copied checkout leaves the folder to the original, but a moved one has no original.
        first_home = Path(of_kind(Started, journal.events)[0].request["home"])
        depth = len(self.project.home.relative_to(repository.root).parts)
        first_root = Path(*first_home.parts[: len(first_home.parts) - depth])
        roots = [repository.root] if first_root.exists() else [repository.root, first_root]
        if record.parent in [places.of_run(root, self.folder.name) for root in roots]:
            record.unlink()

    def _listen(self, journal: Journal) -> None:
        host, junit = self.host, Path(self.request.junit) if self.request.junit else None
        host.terminal.recall(journal.events)
        journal.listeners += [Folder(self.folder, journal.events, junit).hear, host.terminal.hear, host.listener]

        def notify(event: Event) -> None:
            if not isinstance(event, Doing):
                host.hooks.pytest_agentloop_event(event=MappingProxyType(record_of(event)))

        if host.hooks and host.hooks.pytest_agentloop_event.get_hookimpls():
            journal.listeners.append(notify)

    def _opened(self, setup: Setup) -> dict[str, Any]:
        settings = self.project.settings
        limits = (
            f"model: {settings.model}; at most {count(settings.max_retries, 'repair')} and ${settings.max_cost_usd:g}"
        )
        about = f"against {self.request.base[:10]}" if self.request.base else limits
        header = [
            f"agentloop: {self.request.workflow}, run {self.folder.name}",
            f"{about}; confinement: {setup.method}",
        ]
        if setup.shadowed.names:
            header.append(f"importing {listed(setup.shadowed.names)} from your files, not from the installed copy")
        in_force = self.project.secrets.hide_all(settings.model_dump(exclude_none=True))
        return {"run_id": self.folder.name, "header": header, "options": self.request.options, "settings": in_force}

    def _run(self, context: Context) -> None:
        workflow, cancelled = self.workflow, Stopped("cancelled", "Cancelled on request.")
        keep = bool(self.request.options.get("keep") or (workflow and workflow.keep)) and not self.request.base

        def work() -> None:
            if workflow and not self.cancels:
                ending.conclude(
                    context, lambda: workflow(Run(context), **self._arguments(workflow, context)), workflow, keep=keep
                )
            elif workflow:
                workflow(Run(context), **self._arguments(workflow, context))

        if self.cancels:
            context.steps.stop(cancelled, now=False)  # What is recorded is replayed, and no more.
        with catching_signals(context.steps):
            error = supervise(work, context.steps, self.folder, self.host.terminal.pulse)
            ending.end(context, cancelled if self.cancels else error, workflow)

    def _arguments(self, workflow: Workflow, context: Context) -> dict[str, Any]:
        args = dict(self.request.args)
        if context.state.told and isinstance(args.get("spec"), str):
            args["spec"] = paragraphs(args["spec"].strip(), context.state.told)
        return workflow.arguments(args)

    def _step_aside(self, summary: Summary, events: list[Event]) -> Summary:
        """A run with nothing to do is plain pytest, and leaves nothing behind."""
        (self.folder / JOURNAL).unlink()
        if session := of_kind(Ended, events)[-1].session:
            self.host.terminal.say(session.output.rstrip(), colour=self.host.terminal.colour)
            summary.exit_code = session.status
        return summary
