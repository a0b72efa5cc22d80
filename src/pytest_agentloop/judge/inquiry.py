"""One change before the judge. The guards share what it has found out, and it finds nothing out twice."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

from ..config import Settings
from ..project import units
from ..project.store import Tree
from ..sandbox.pool import Sandboxes
from ..worker.protocol import Failure, Job, Outcome, file_of, function_of, under
from . import feedback
from .baseline import Baseline
from .change import Change
from .findings import Goal
from .novelty import Found, Novelty
from .requirements import Requirements
from .sessions import Sessions
from .survey import Survey

# A new test that takes longer on the base counts as hung, until its time on the change says otherwise.
RED_PATIENCE = 4
# Past this many new tests, as when a suite arrives, trying each under every guard would take several runs of it.
_MANY_TESTS = 200
_SAMPLED_TESTS = 20


@dataclass(frozen=True)
class Red:
    """The new tests, run on the source as it was."""

    outcome: Outcome
    tried: list[str]
    failing: list[str]  # Test functions, and files that could not be imported.


@dataclass(frozen=True)
class Inquiry:
    change: Change
    goal: Goal
    survey: Survey
    baseline: Baseline
    sessions: Sessions
    collections: dict[str, Outcome]  # By the state of the tests. They are kept from one attempt to the next.
    mutant_seconds: float

    @property
    def sandboxes(self) -> Sandboxes:
        return self.sessions.sandboxes

    @property
    def settings(self) -> Settings:
        return self.sandboxes.setup.settings

    def run(self, job: Job, what: str) -> Outcome:
        return self.sessions.run(self.change.head, job, what)

    def describe(self, failures: list[Failure], total: int = 0) -> str:
        confined = self.sandboxes.setup.method != "none"
        return feedback.describe(failures, self.change.is_test, confined=confined, total=total)

    def job(self, **fields: object) -> Job:
        """One that knows the change, so that the canary runs."""
        return Job(changed=self.change.lines, changed_tests=self.change.test_lines, **fields)  # type: ignore[arg-type]

    @cached_property
    def novelty(self) -> Novelty:
        return Novelty(self.change, self.survey)

    @cached_property
    def requirements(self) -> Requirements:
        return Requirements(self.goal.contract, self.goal.claims)

    @cached_property
    def with_old_source(self) -> Tree:
        return self.change.base.taking([*self.change.tests, *self.change.settings], self.change.head)

    @cached_property
    def found(self) -> Found:
        return self._collect(self.change.head)

    def _collection(self, tree: Tree) -> Outcome:
        state = f"{self.with_old_source.id} {tree.id == self.change.head.id}"
        # Another author's tests run only if the user's own command would run them.
        job = Job(collect=True, asked=[] if self.goal.foreign else self.novelty.files)
        outcome = self.collections.get(state) or self.sessions.run(tree, job, "collecting")
        if outcome.status in (0, 5) and not outcome.cases:
            self.collections[state] = outcome
        return outcome

    def _collect(self, tree: Tree) -> Found:
        files = self.novelty.files
        if not files:
            return Found([], [], {}, [], [], {})
        outcome = self._collection(tree)
        chosen = set(files)

        def within(test: str) -> bool:
            return file_of(test) in chosen and (outcome.functions[test].selected > 0 or not self.goal.foreign)

        broken = [
            path for path in outcome.having("failed", "skipped") if path in chosen or path.endswith("conftest.py")
        ]
        if outcome.status not in (0, 1, 2, 5) or any(path.endswith("conftest.py") for path in broken):
            broken = files
        found = self.novelty.among(outcome.functions, broken, within)
        hopeless = self._left_out_for_failing(found.grown)
        return dataclasses.replace(found, grown=[test for test in found.grown if test not in hopeless])

    def _left_out_for_failing(self, tests: list[str]) -> set[str]:
        """Old tests that the user's command leaves out, and that fail here anyway, as those that need a server do."""
        left_out = [test for test in tests if test not in self.survey.selected]
        if self.goal.foreign or not left_out:
            return set()
        return self.baseline.run(Job(forced=left_out)).functions_having("failed")

    @cached_property
    def red(self) -> Red:
        return self.red_within(RED_PATIENCE)

    def red_within(self, patience: float) -> Red:
        # In the loop, the tests are there before the code is.
        found = self.found if self.goal.foreign else self._collect(self.with_old_source)
        broken = [path for path in found.broken if path in self.change.tests or path not in self.survey.uncollectable]
        own = [*self.examined(found.fresh), *broken]
        red = self._try_old_source(own, [], found, patience)
        if found.readers and (self.novelty.data or not red.failing):
            return self._try_old_source(own, found.readers, found, patience)
        return red

    def _try_old_source(self, own: list[str], readers: list[str], found: Found, patience: float) -> Red:
        if not (own or readers):
            return Red(Outcome(status=5), [], [])
        if not (self.goal.foreign or readers):
            collection = self._collection(self.with_old_source)
            if collection.cases == dict.fromkeys(own, "failed"):  # None can be imported, so there is nothing to run.
                return Red(collection, own, own)
        job = Job(asked=own + readers, patience=patience)
        if not self.goal.foreign:
            job = Job(forced=own, asked=readers, patience=patience)
        outcome = self.sessions.run(self.with_old_source, job, "trying the new tests on the old code")
        failed = outcome.having("failed")
        old = [test for test in failed if function_of(test) in {*found.grown, *found.readers}]
        failed_anyway = set(self.baseline.failed(old))
        failing = dict.fromkeys(function_of(test) for test in failed if test not in failed_anyway)
        return Red(outcome, own, list(failing))

    @cached_property
    def new_tests(self) -> list[str]:
        """All that must run and pass: new and grown tests, old ones that new data made fail, and broken files."""
        found = self.found
        turned_red = under(found.readers, self.red.failing) if found.readers and self.change.source else []
        broken = [path for path in found.broken if path in self.change.tests]
        return list(dict.fromkeys([*self.examined(found.fresh), *turned_red, *broken]))

    def examined(self, tests: list[str]) -> list[str]:
        """Of very many by another author: those that name changed code, and a few more. The final run has them all."""
        if not self.goal.foreign or self.goal.needs_tests or len(tests) <= _MANY_TESTS:
            return tests
        names = self.change.touched_names
        naming = [
            f"{path}::{name}"
            for path in self.change.test_units
            for name in (units.users(self.change.texts[path][1], names) if names else ())
        ]
        return list(dict.fromkeys([*under(tests, naming), *tests[:_SAMPLED_TESTS]]))

    def selecting(self, *, asked: list[str], nearby: list[str]) -> Job:
        if self.goal.foreign:
            return self.job(asked=[*self.new_tests, *asked], nearby=nearby)
        return self.job(forced=self.new_tests, asked=asked, nearby=nearby)

    @cached_property
    def round_job(self) -> Job:
        claimed = self.requirements.naming(self.survey.selected)
        asked = sorted({*self.goal.suspects, *claimed, *self.found.moved.values()})
        return self.selecting(asked=asked, nearby=self.change.nearby)

    @cached_property
    def round(self) -> Outcome:
        job = self.round_job
        if not (job.forced or job.asked or job.nearby):
            return Outcome(status=5)
        outcome = self.run(job, "testing")
        failed = outcome.having("failed")
        only_old_ones = failed and outcome.unfinished.isdisjoint(failed) and not under(failed, self.new_tests)
        if not only_old_ones or len(under(failed, self.goal.suspects)) == len(failed):
            return outcome
        # Fresh, since what a warm worker has imported could be the cause.
        again = self.run(dataclasses.replace(job, fresh=True), "testing again")
        return dataclasses.replace(again, rerun=again.rerun + recovered(failed, again))

    @cached_property
    def final_job(self) -> Job:
        forced = [] if self.goal.foreign else self.new_tests
        return self.job(whole=True, forced=forced, keep_going=self.goal.excuse)


def recovered(failed: list[str], later: Outcome) -> list[str]:
    passing = later.functions_having("passed") - later.functions_having("failed")
    return [test for test in failed if later.cases.get(test) == "passed" or function_of(test) in passing]
