"""What the base of a change says of its tests. Each is asked at most once."""

from collections import Counter

from ..project.store import Tree
from ..worker.protocol import Job, Outcome, file_of, function_of
from .sessions import Sessions

WHOLE_SUITE = Job(whole=True, keep_going=True, reports=False)


class Baseline:
    def __init__(self, sessions: Sessions, base: Tree) -> None:
        self._sessions, self._base = sessions, base
        self._cases: dict[str, dict[str, str]] = {}

    def of(self, tests: list[str]) -> dict[str, dict[str, str]]:
        """The earlier cases of each of these tests' functions."""
        functions = set(map(function_of, tests))
        if unknown := sorted(functions - set(self._cases)):
            outcome = self._sessions.known(self._base, WHOLE_SUITE) or self.run(Job(asked=unknown))
            self._cases |= {function: {} for function in unknown}
            self._learn(outcome)
        return {function: self._cases[function] for function in functions}

    def run(self, job: Job) -> Outcome:
        return self._sessions.run(self._base, job, "testing the code as it was")

    def ask_whole_suite(self) -> None:
        """For failures that show only in the company of other tests."""
        self._learn(self.run(WHOLE_SUITE))

    def _learn(self, outcome: Outcome) -> None:
        for test, result in outcome.cases.items():
            self._cases.setdefault(function_of(test), {})[test] = result
        for function, cases in self._cases.items():
            if not cases and file_of(function) in outcome.cases:  # The whole file was skipped, or broken.
                cases[function] = outcome.cases[file_of(function)]

    def failed(self, tests: list[str]) -> list[str]:
        """Those of these failed tests that failed before too. Where ids are random, counts decide."""
        before, now = self.of(tests), Counter(map(function_of, tests))

        def was_failing(test: str) -> bool:
            cases = before[function_of(test)]
            if test in cases:
                return cases[test] == "failed"
            return Counter(cases.values())["failed"] >= now[function_of(test)]

        return list(filter(was_failing, tests))
