"""The judge: runs the guards on a change, cheapest first. The loop, `run.commit` and `verify` all come here."""

import dataclasses
import posixpath
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from ..events import Session
from ..project.roles import Roles, Suite
from ..project.store import Tree
from ..sandbox.pool import Sandboxes
from ..text import cut
from ..worker.protocol import Job, Outcome, function_of
from . import feedback, survey
from .baseline import WHOLE_SUITE, Baseline
from .change import Change
from .findings import Finding, Goal, Mutant, Verdict
from .guards import (
    checks,
    covered,
    definitions,
    final,
    inline,
    nearest,
    old_tests,
    ownership,
    proof,
    red,
    settings,
    shown,
)
from .inquiry import RED_PATIENCE, Inquiry
from .review import Review, suspects
from .sessions import Sessions
from .survey import Survey

Guard = Callable[[Inquiry], Verdict]

STAGES: dict[str, tuple[Guard, ...]] = {
    "red check": (red.check,),
    "round": (
        ownership.check,
        settings.check,
        inline.check,
        nearest.check,
        shown.check,
        covered.check,
        definitions.check,
    ),
    "checks": (checks.check,),
    "proof": (proof.check,),
    "final run": (final.check,),
    "old tests": (ownership.check, settings.check, old_tests.check),
}
LEAST_MUTANT_SECONDS = 1.0
MOST_MUTANT_SECONDS = 20.0


@dataclass(frozen=True)
class _Base:
    """What is known of a base, whatever is built on it."""

    survey: Survey
    baseline: Baseline
    roles: dict[str, Roles]  # For each spec.
    collections: dict[str, Outcome]


class Judge:
    def __init__(self, sandboxes: Sandboxes, model_seconds: Callable[[], float]) -> None:
        self.sessions, self._model_seconds = Sessions(sandboxes), model_seconds
        self._setup = sandboxes.setup
        self._home = self._setup.home.relative_to(self._setup.repository.root).as_posix()
        self._bases: dict[str, _Base] = {}
        self._lock = threading.RLock()
        self._change = lru_cache(maxsize=1)(self._new_change)  # Each stage reads the same files.

    def judge(self, base: Tree, head: Tree, goal: Goal, stages: Iterable[str] = STAGES) -> Verdict:
        """Stops at the first guard that has a finding."""
        self.sessions.expect(head)
        inquiry, verdict = self.inquiry(base, head, goal), Verdict()
        for guard in dict.fromkeys(guard for stage in stages for guard in STAGES[stage]):
            verdict += goal.excusing(guard(inquiry))
            if not verdict.passed:
                break
        return verdict

    def inquiry(self, base: Tree, head: Tree, goal: Goal) -> Inquiry:
        known = self._base(base, goal)
        change = self._change(base, head, self.roles(base, goal), frozenset(goal.test_data), goal.foreign)
        return Inquiry(
            change, goal, known.survey, known.baseline, self.sessions, known.collections, self._mutant_seconds()
        )

    def survey(self, base: Tree, goal: Goal) -> Survey:
        """Raises UsageError if the suite cannot start."""
        return self._base(base, goal).survey

    def roles(self, base: Tree, goal: Goal) -> Roles:
        with self._lock:
            known = self._base(base, goal)
            if goal.spec not in known.roles:
                repository = self._setup.repository
                hooks = posixpath.relpath(repository.hooks_folder().as_posix(), repository.root.as_posix())
                known.roles[goal.spec] = Roles(base, known.survey.suite, self._home, hooks, goal.spec)
            return known.roles[goal.spec]

    def forget(self) -> None:
        """After the environment has changed."""
        self.sessions.forget()
        self._bases.clear()

    def plain(self, tree: Tree) -> Verdict:
        """The user's own command and no guard, for a tree that the run has not changed."""
        outcome = self.sessions.run(tree, Job(whole=True), "running the suite")
        failed = outcome.having("failed")
        confined = self._setup.method != "none"
        is_test = Roles(tree, Suite(), self._home).is_plainly_a_test
        text = feedback.describe(outcome.failures, is_test, confined=confined, total=len(failed))
        finding = Finding("coder", "failure", text or cut(outcome.output.strip(), 2500), "plain", failed)
        return Verdict(
            [] if outcome.status in (0, 5) and not failed else [finding],
            feedback.tally(outcome),
            suspects=suspects(set(map(function_of, failed))),
            session=final.session(outcome, tree.id),
        )

    def session(self, base: Tree, head: Tree, goal: Goal) -> Session:
        """The user's own command on a change that has been given up on."""
        return final.session(
            self.sessions.run(head, self.inquiry(base, head, goal).final_job, "running the suite"), head.id
        )

    def only(self, base: Tree, head: Tree, goal: Goal, tests: list[str]) -> Verdict:
        """These tests and no others."""
        inquiry = self.inquiry(base, head, goal)
        job = inquiry.job(asked=tests)
        outcome = inquiry.run(job, "testing")
        if not outcome.cases:
            return Verdict([Finding("either", "no-tests", f"pytest found no test in {', '.join(tests)}.")], "no tests")
        return Review(inquiry, job, outcome).verdict()

    def trial(self, base: Tree, head: Tree, goal: Goal, tests: list[str], mutants: list[Mutant]) -> Outcome:
        """What these tests do on a tree, and to these mutants of it. That is no verdict."""
        job = Job(forced=tests, patience=5 * RED_PATIENCE)
        if mutants:
            lines, alterations = self.inquiry(base, head, goal).change.lines, [mutant.alteration for mutant in mutants]
            job = dataclasses.replace(
                job, changed=lines, alterations=alterations, alteration_seconds=self._mutant_seconds()
            )
        return self.sessions.run(head, job, "trying the challenger's tests")

    def look_ahead(self, base: Tree, head: Tree, goal: Goal) -> None:
        """Starts the final run now, in case this is the change that stays."""
        self.sessions.run_ahead(head, self.inquiry(base, head, goal).final_job, "running the suite", likely=True)

    def look_for_failures(self, base: Tree, then: Callable[[list[str]], None]) -> None:
        """Runs the suite on the base while nothing else needs the machine, as far as it gets."""
        what = "checking that the suite passes as it is"
        self.sessions.run_ahead(
            base, WHOLE_SUITE, what, likely=False, then=lambda outcome: then(_real_failures(outcome))
        )

    def _base(self, base: Tree, goal: Goal) -> _Base:
        with self._lock:
            if base.id not in self._bases:
                found = Survey(self.sessions.run(base, Job(collect=True), "collecting"))
                if not goal.foreign:
                    survey.require_a_start(found, base, Roles(base, found.suite, self._home), goal)
                self._bases[base.id] = _Base(found, Baseline(self.sessions, base), {}, {})
            return self._bases[base.id]

    def _new_change(self, base: Tree, head: Tree, roles: Roles, test_data: frozenset[str], is_foreign: bool) -> Change:
        later = Roles(head, roles.suite, self._home) if is_foreign else None
        return Change(base, head, roles, test_data, later)

    def _mutant_seconds(self) -> float:
        """A tenth of the time spent waiting for the model, within bounds."""
        return round(min(max(LEAST_MUTANT_SECONDS, self._model_seconds() / 10), MOST_MUTANT_SECONDS))


def _real_failures(outcome: Outcome) -> list[str]:
    """Not those of a session that was cut short."""
    return list(dict.fromkeys(failure.test for failure in outcome.failures if failure.phase in ("setup", "call")))
