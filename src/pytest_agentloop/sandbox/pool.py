"""A run's sandboxes: each is made when it is first needed, and all go when the run stops."""

import contextlib
import errno
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import filelock

from ..errors import Stopped
from ..events import Patch
from ..kernel.steps import Steps
from ..project import files
from ..project.store import Tree
from ..redaction import sounds_secret
from ..text import digest
from ..worker.protocol import Job, Outcome
from . import access, places
from .confine import Rules
from .copy import Copy
from .sandbox import Program, Ran, Sandbox
from .setup import Setup, without_credentials
from .turns import Turns
from .workers import Watch

_RUNS_TESTS = re.compile(r"\b(py\.?test|tox|nox|unittest)\b|\b(manage\.py|make|hatch) test")
_LEAST_FREE_BYTES = 1 << 16
_MAIN_FOLDER = "folder"


class Sandboxes:
    def __init__(self, setup: Setup, steps: Steps) -> None:
        self.setup, self._steps = setup, steps
        self._place = places.of_run(setup.repository.root, setup.results.name)
        self._boxes = self._place.parent
        self._claim = filelock.FileLock(self._place / places.LOCK, thread_local=False)
        self._claim.acquire()
        self._turns = Turns(setup.repository.private)
        self._made: dict[str, Sandbox] = {}
        self._folders: dict[str, Copy] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._reports: dict[str, dict[Path, Path]] = {}
        self._closed = False
        self._env = without_credentials(setup.env, setup.settings.backend, setup.settings.pass_env)
        self.last_used = time.monotonic()

    def pytest(
        self, tree: Tree, job: Job, what: str, gives_way: Callable[[float], bool] = lambda done: False
    ) -> Outcome:
        with self._turn(what) as progress, self._for_tests(tree) as sandbox:
            began = time.time() - 0.05  # File times come from a coarser clock.
            outcome = sandbox.pytest(tree, job, Watch(self.setup.settings.test_timeout, progress, gives_way))
            if job.whole and job.reports:
                self._reports[tree.id] = sandbox.save_reports(outcome, began, self._place / "reports" / tree.id)
            if outcome.imports:
                sandbox.preload(outcome.imports)
        self._steps.check()
        if outcome.status != 0 and shutil.disk_usage(self._place).free < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, "No space left on device")
        return outcome

    def is_wanted(self) -> bool:
        """Whether another session is waiting for its turn."""
        return self._turns.is_wanted()

    def reports_of(self, tree: str) -> dict[Path, Path]:
        return self._reports.get(tree, {})

    @contextlib.contextmanager
    def visit(self, tree: Tree, program: Program, what: str) -> Iterator[tuple[Ran, Copy]]:
        """Runs a program of the project's as tests are run, and holds the copy as it left it."""
        with self._turn(what) as progress, self._for_tests(tree) as sandbox:
            yield sandbox.run(tree, program, progress), sandbox.copy

    def run(self, tree: Tree, program: Program, what: str) -> Ran:
        with self.visit(tree, program, what) as (ran, _):
            return ran

    def install(self, tree: Tree, program: Program) -> Ran:
        """The one program that may write to the user's environment."""
        with self._turn(program.commands[0][0]) as progress, self._for_tests(tree) as sandbox:
            ran = sandbox.run(tree, program, progress, access.for_installer(self.setup, self._boxes))
            self._made.pop("tests").close()  # Its workers and its programs are those of the old environment.
        return ran

    def command(self, agent: str, tree: Tree, program: Program) -> Ran:
        """In a sandbox of the agent's own."""
        hide = self.setup.secrets.hide
        env = {name: hide(value) if sounds_secret(name) else value for name, value in self._env.items()}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "XDG_CONFIG_HOME": os.devnull, "PY_COLORS": "0", "NO_COLOR": "1"}
        what = f"{agent}'s command"
        doing = self._turn(what) if _RUNS_TESTS.search(str(program.commands)) else self._steps.doing(what)
        box = self._sandbox(
            digest(agent), tree, lambda: access.for_commands(self.setup, self._boxes), env, censored=True
        )
        with box as sandbox, doing as progress:
            return sandbox.run(tree, program, progress)

    def external(self, agent: str, tree: Tree, program: Program) -> Ran:
        def rules() -> Rules:
            return access.for_external(self.setup, self._boxes, program.commands[0])

        box = self._sandbox(digest(agent, "external"), tree, rules, self.setup.env, censored=True)
        with box as sandbox, self._steps.doing(agent) as progress:
            return sandbox.run(tree, program, progress)

    def folder(self, tree: Tree, branch: str = "", *, keep_edits: bool = False) -> Copy:
        """A plain copy for a person, or for a workflow's own steps."""
        name = _MAIN_FOLDER + branch
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._folders:
                files.remove(self._place / name)
                self._folders[name] = Copy(self.setup, self._place / name, tree, environment=None, censored=False)
            elif not (keep_edits and self._folders[name].tree == tree):
                self._folders[name].touched()
                self._folders[name].show(tree)
            return self._folders[name]

    def has_folder(self, branch: str) -> bool:
        return _MAIN_FOLDER + branch in self._folders

    def edits_in_folder(self, branch: str) -> Patch:
        return self._folders[_MAIN_FOLDER + branch].patch() if self.has_folder(branch) else {}

    def leave_folder(self, tree: Tree) -> Path:
        """It stays after the run has stopped."""
        folder = self.folder(tree)
        folder.leave(self._place / places.WAITS)
        return folder.root

    def close(self) -> None:
        self._closed = True
        for name in list(self._locks):
            # A thread that is still at work sees within moments that the run has stopped.
            self._locks[name].acquire(timeout=3)
        for sandbox in list(self._made.values()):
            sandbox.close()
        kept = (places.LOCK, places.WAITS, _MAIN_FOLDER) if (self._place / places.WAITS).exists() else (places.LOCK,)
        for path in (path for path in self._place.iterdir() if path.name not in kept):
            files.remove(path)
        self._claim.release()
        places.sweep(self._boxes)

    @contextlib.contextmanager
    def _turn(self, what: str) -> Iterator[Callable[[str], None]]:
        with self._steps.doing(what) as doing:

            def progress(news: str) -> None:
                self._require_open()
                self.last_used = time.monotonic()
                doing(news)

            with self._turns.take(progress):
                yield progress

    def _for_tests(self, tree: Tree) -> contextlib.AbstractContextManager[Sandbox]:
        return self._sandbox(
            "tests", tree, lambda: access.for_tests(self.setup, self._boxes), self._env, censored=False
        )

    @contextlib.contextmanager
    def _sandbox(
        self, name: str, tree: Tree, rules: Callable[[], Rules], env: Mapping[str, str], *, censored: bool
    ) -> Iterator[Sandbox]:
        with self._locks.setdefault(name, threading.Lock()):
            self._require_open()
            if name not in self._made:
                files.remove(self._place / name)
                self._made[name] = Sandbox(self.setup, self._place / name, tree, rules(), env, censored=censored)
            yield self._made[name]

    def _require_open(self) -> None:
        if self._closed:
            raise Stopped("interrupted", "The run has ended.")
