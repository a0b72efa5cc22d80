"""Runs the project's code, with the user's files shielded from it."""

import contextlib
import dataclasses
import errno
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..config import Settings
from ..kernel.steps import Steps
from ..redaction import Secrets
from ..runner import process
from ..runner.confine import Confinement
from ..runner.protocol import Job, Outcome, file_of
from ..runner.workers import Workers
from ..workspace import files
from ..workspace.policy import Policy
from ..workspace.shield import Aftermath, Protected, Shield
from ..workspace.tree import Tree
from .change import Change

_LEAST_FREE_BYTES = 1 << 16


@dataclass
class Lab:
    steps: Steps
    settings: Settings
    tree: Tree
    policy: Policy
    shield: Shield
    workers: Workers
    confinement: Confinement
    secrets: Secrets
    home: Path
    env: Mapping[str, str]
    coverage: dict[str, object] | None = None
    appended_coverage: Path | None = None

    def __post_init__(self) -> None:
        self._coverage_before = files.read(self.appended_coverage) if self.appended_coverage else None
        self._change: tuple[object, Change] | None = None
        self.aftermath = Aftermath()
        self.moved: set[str] = set()  # Code that changed while tests ran.

    @property
    def confined(self) -> bool:
        return self.confinement.method != "none"

    def change(self) -> Change:
        state = [(path, change.before, files.ref(self.tree.read(path))) for path, change in self.tree.wanted.items()]
        if not self._change or self._change[0] != (state, self.policy.roles):
            for path, _, now in state:
                if now != self.tree.wanted[path].after:  # A person's edit.
                    files.drop_bytecode(self.tree.root / path)
            self._change = ((state, self.policy.roles), Change(self.tree, self.policy.roles))
        return self._change[1]

    def is_test(self, path: str) -> bool:
        return self.policy.roles.of(path) == "test"

    @contextlib.contextmanager
    def shielded(self, protected: Protected | None = None, *, watched: Sequence[str] = ()) -> Iterator[Aftermath]:
        """With `protected`, the caller takes over what changes. Otherwise that may be a person's work, and stays."""
        guard = protected or self.policy.protects
        with self.shield.around(guard, watched=watched, undo=bool(protected)) as aftermath:
            yield aftermath
        for path, earlier in () if protected else aftermath.changed.items():
            if earlier:
                self.tree.keep(path, earlier)
            is_code = path.endswith(".py") or path in self.tree.wanted
            (self.moved if is_code else self.shield.restless).add(path)

    def test(self, job: Job, what: str, *, fresh: bool = False) -> Outcome:
        """What the session did to the project's files is left in `aftermath`."""
        watched = {file_of(test) for test in (*job.forced, *job.asked)}
        with self.shielded(watched=[path for path in watched if self.is_test(path)]) as aftermath:
            outcome = self.trial(job, what, fresh=fresh)
        self.aftermath = aftermath
        if outcome.status != 0 and shutil.disk_usage(self.home).free < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, "No space left on device")
        return outcome

    def trial(self, job: Job, what: str, *, timeout: float | None = None, fresh: bool = False) -> Outcome:
        """For use inside `shielded`."""
        if job.whole and job.reports:
            job = dataclasses.replace(job, coverage=self.coverage)
            if self.appended_coverage:  # Or the lines of an earlier attempt would count as covered.
                files.write(self.appended_coverage.parent, self.appended_coverage.name, self._coverage_before)
        with self.steps.doing(what) as progress:
            return self.workers.run(job, min(timeout or 1e9, self.settings.test_timeout), progress, fresh=fresh)

    def command(self, argv: Sequence[str]) -> process.Finished:
        """For use inside `shielded`."""
        with self.steps.doing(Path(argv[0]).name) as progress:
            wrapped, timeout = self.confinement.wrap(argv), self.settings.test_timeout
            done = process.run(wrapped, cwd=self.home, env=self.env, timeout=timeout, progress=progress)
        return dataclasses.replace(done, output=self.secrets.hide(done.output))

    def model_seconds(self) -> float:
        events = self.steps.journal.events
        return float(sum(event["seconds"] for event in events if event.get("name") in ("ask", "external")))
