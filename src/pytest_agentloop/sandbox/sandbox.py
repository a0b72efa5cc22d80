"""A copy of the project, with the environment, the confinement and the workers that go with it."""

import dataclasses
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from ..events import Patch
from ..project import files
from ..project.git import LOCATING_VARIABLES
from ..project.roles import SETTINGS, SHARED_SETTINGS
from ..project.store import Tree
from ..redaction import map_strings
from ..text import listed
from ..worker.protocol import WORKER_VARIABLE, Job, Launch, Outcome
from . import confine, process, reports
from .confine import Rules
from .copy import Copy
from .layer import Layer
from .setup import Setup
from .workers import Start, Watch, Workers


@dataclass(frozen=True)
class Ran:
    """What a program did. `code` is None if it had to be stopped."""

    code: int | None
    output: str
    patch: Patch
    command: Sequence[str]  # The last one that ran.


@dataclass(frozen=True)
class Program:
    """Several commands run in turn, until one fails. `folder` is relative to the git root."""

    commands: Sequence[Sequence[str]]
    folder: str = "."
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    silence: float | None = None  # How long it may print nothing, if not `test_timeout`.
    limit: float | None = None  # How long it may take in all, if not twelve times that.


class Sandbox:
    def __init__(
        self, setup: Setup, box: Path, tree: Tree, rules: Rules, env: Mapping[str, str], *, censored: bool
    ) -> None:
        self._setup, self._box, self._checkout = setup, box, setup.repository.root
        self._layer, self._scratch = Layer(box / "env"), box / "tmp"
        self._scratch.mkdir(parents=True)
        self.copy = Copy(setup, box, tree, environment=self._layer.folder, censored=censored)
        self._layer.create(self._checkout, self.copy.root, setup.shadowed)
        self._temporary = self._private_temporary(rules, censored)
        writable = [self.copy.root, self._scratch, *filter(None, [self._temporary])]
        self._rules: Rules = {**rules, box: "read", **dict.fromkeys(writable, "write")}
        self._env = self._environment(env)
        self._workers = Workers(self._start())

    def inward(self, text: str) -> str:
        """With each path into the checkout leading into the copy."""
        pattern = rf"(?<![\w.-]){re.escape(str(self._checkout))}(?![\w.-])"
        return re.sub(pattern, lambda match: str(self.copy.root), text)

    def outward(self, text: str) -> str:
        """Fit to be shown: it names the checkout, and no secret."""
        if str(self._box) in text:
            text = text.replace(str(self.copy.root), str(self._checkout)).replace(str(self._layer.folder), sys.prefix)
        return self._setup.secrets.hide(text)

    def pytest(self, tree: Tree, job: Job, watch: Watch) -> Outcome:
        self._show(tree)
        if job.whole and job.reports:
            job = self._with_reports(job)
        try:
            outcome = self._workers.run(job, watch)
        finally:
            touched = self.copy.touched()
        if outcome.strays:
            raise UsageError(
                f"The tests import {listed(outcome.strays)} from your checkout, and so would not see the change. "
                "Something names the checkout by its full path; make that path relative to the file that has it."
            )
        return dataclasses.replace(outcome, touched=touched)

    def save_reports(self, outcome: Outcome, since: float, folder: Path) -> dict[Path, Path]:
        """Of the session that has just run. Returns where each belongs, and where it is saved."""
        regular = (
            path for path in outcome.touched if self.copy.read(path) and not (self.copy.root / path).is_symlink()
        )
        saved: dict[Path, Path] = {}
        for target, source in reports.written(self._setup, self.copy.root, regular, since):
            saved[target] = folder / str(len(saved))
            reports.carry(source, saved[target], self.outward)
        return saved

    def run(self, tree: Tree, program: Program, progress: Callable[[str], None], rules: Rules | None = None) -> Ran:
        self._show(tree)
        silence = program.silence or self._setup.settings.test_timeout
        limits = process.Limits(silence, program.limit or 12 * self._setup.settings.test_timeout)
        widened: Rules = {**rules, **self._own_rules()} if rules else self._rules
        try:
            for command in program.commands:
                argv = confine.wrap(self._setup.method, widened, [self.inward(word) for word in command])
                folder = self.copy.root / program.folder
                env = {**self._env, "PWD": str(folder), **program.env}
                code, output = process.run(argv, folder, env, self.inward(program.stdin), limits, progress)
                if code != 0:
                    break
        finally:
            patch = self.copy.patch()
        return Ran(code, self.outward(output), patch, command)

    def preload(self, modules: list[str]) -> None:
        self._workers.preload(modules)

    def close(self) -> None:
        self._workers.close()
        files.remove(self._box)
        if self._temporary:
            files.remove(self._temporary)

    def _own_rules(self) -> Rules:
        return {
            path: level
            for path, level in self._rules.items()
            if path.is_relative_to(self._box) or path == self._temporary
        }

    def _show(self, tree: Tree) -> None:
        changed = {path.rpartition("/")[2] for path in self.copy.tree.patch_to(tree)}
        if changed.intersection(SETTINGS + SHARED_SETTINGS):
            self._workers.close()  # A warm worker has read pytest's settings.
        self.copy.show(tree)
        Path(self.inward(str(self._setup.command.cwd))).mkdir(parents=True, exist_ok=True)

    def _with_reports(self, job: Job) -> Job:
        command = self._setup.command
        appended = command.appended_coverage
        if appended and appended.is_file() and appended.is_relative_to(self._checkout):
            reports.carry(appended, Path(self.inward(str(appended))), self.inward)
        return dataclasses.replace(job, coverage=map_strings(self.inward, command.coverage))

    def _private_temporary(self, rules: Rules, is_an_agents: bool) -> Path | None:
        """Landlock cannot allow a folder that holds the checkout. This one stays short, for the names of sockets."""
        usual = Path(tempfile.gettempdir()).resolve()
        holds_more = any(usual in path.resolve().parents for path, level in rules.items() if level != "write")
        if self._setup.method == "Landlock" and holds_more and not is_an_agents:
            return Path(tempfile.mkdtemp(prefix="agentloop-"))
        return self._scratch if is_an_agents else None

    def _environment(self, given: Mapping[str, str]) -> dict[str, str]:
        left_out = (*LOCATING_VARIABLES, "PYTHONPYCACHEPREFIX", "PYTHONHOME")
        env = {name: self.inward(value) for name, value in given.items() if name not in left_out}
        env["PATH"] = os.pathsep.join([str(self._layer.programs), env.get("PATH", os.defpath)])
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._layer.startup), env.get("PYTHONPATH")]))
        # uv would install the copy into the environment.
        env |= {WORKER_VARIABLE: "1", "VIRTUAL_ENV": str(self._layer.folder), "UV_NO_SYNC": "1"}
        env.setdefault("COLUMNS", str(shutil.get_terminal_size().columns))
        if self._temporary:
            env["TMPDIR"] = str(self._temporary)
        return env

    def _start(self) -> Start:
        command, python = self._setup.command, str(self._layer.python)
        argv = confine.wrap(self._setup.method, self._rules, [python, "-P", "-m", "pytest_agentloop.worker"])
        args, import_first = ([self.inward(word) for word in words] for words in (command.args, command.import_first))
        launch = Launch(str(self.copy.root), str(self._checkout), self.inward(str(command.cwd)), args, import_first)
        return Start(argv, python, self._env, launch, self._scratch, self.outward)
