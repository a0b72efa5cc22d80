"""Judge, repair, and judge again, until the change is green or has met a dead end."""

import dataclasses
from collections import Counter

from ..api import GAMING, Failed, Finding, Run, Turn, Verdict
from ..text import count, listed
from .prompts import prompt
from .tester import Tester

SAME_FAILURE = 3
HEARINGS = 5
TESTER_REPAIRS = 6


class Loop:
    def __init__(self, run: Run, tester: Tester | None = None) -> None:
        self._run, self._tester = run, tester
        self._attempts = 1
        self._turns = self._mends = 0
        self._seen = Counter[object]()
        self._heard: list[str] = []
        self._news = ""

    def until_green(self, draft: Turn) -> None:
        self._take(draft, Verdict())
        while True:
            verdict = self._judge()
            self._run.attempt(self._attempts, verdict)
            if verdict.passed:
                return
            self._stop_at_a_dead_end(verdict)
            for_tester = [finding for finding in verdict.findings if self._is_for_tester(finding)]
            for_coder = [finding for finding in verdict.findings if finding not in for_tester]
            if self._tester and for_tester:
                self._mends += 1
                self._tester.mend(Verdict(for_tester).feedback)
            if for_coder:
                self._repair(Verdict(for_coder))

    def _judge(self) -> Verdict:
        """Cheapest first, so that the whole suite runs once."""
        run, tester = self._run, self._tester
        while True:
            tests = run.round()
            if tester and tests.passed:
                tests = tester.run_held_out() or tests
            if not tests.passed:
                return tests
            verdict = run.checks()
            verdict = run.proof() if verdict.passed else verdict
            if not (verdict.passed and tester and tester.strengthen(verdict)):
                return dataclasses.replace(run.tests() if verdict.passed else verdict, passing=tests.passing)

    def _stop_at_a_dead_end(self, verdict: Verdict) -> None:
        causes = [(finding.guard, finding.cause) for finding in verdict.findings]
        self._seen.update([*set(causes), tuple(causes)])
        again = [finding for finding in verdict.findings if self._seen[finding.guard, finding.cause] > 1]
        if missing := next((finding.cause for finding in again if finding.guard == "missing"), None):
            raise Failed(f"The package that provides {missing} is not installed. Install it, then resume this run.")
        if any(finding.guard == "no-tests" for finding in verdict.findings):
            raise Failed(verdict.feedback)
        if len(again) == len(verdict.findings) and all(finding.guard == "existing" for finding in again):
            raise Failed(
                f"{listed(test for finding in again for test in finding.tests)} failed before this run too, and "
                f"still does. To commit all the same, resume with --agent-allow-existing-failures.\n{verdict.feedback}"
            )
        if self._seen[tuple(causes)] >= SAME_FAILURE or self._mends >= TESTER_REPAIRS:
            raise Failed(f"No progress: the same failure keeps coming back.\n{verdict.feedback}")

    def _is_for_tester(self, finding: Finding) -> bool:
        """What could be either agent's fault goes to the coder first, and to the tester if that does not help."""
        second_time = self._seen[finding.guard, finding.cause] == 2
        return bool(self._tester) and (finding.owner == "tester" or (finding.owner == "either" and second_time))

    def _repair(self, verdict: Verdict) -> None:
        if self._attempts > self._run.settings.max_retries:
            raise Failed(
                f"Out of retries after {count(self._attempts, 'attempt')}. "
                f"To go on, resume with a higher --agent-max-retries.\n{verdict.feedback}"
            )
        self._attempts += 1
        for finding in verdict.findings:
            if finding.guard == "missing":
                self._run.forbid_stub(finding.cause)
            if self._tester and finding.guard in GAMING:
                self._tester.wants_held_out = True
        self._take(self._ask(verdict.feedback), verdict)

    def _ask(self, feedback: str) -> Turn:
        run, feedback, self._news = self._run, f"{self._news}\n\n{feedback}".strip(), ""
        run.handoff(f"tester-to-coder--feedback-{self._turns:02}.md", feedback)
        hold_out = self._tester.hold_out if self._tester else lambda: None
        turn: Turn = run.parallel(lambda: run.agent("coder", feedback, apply=False), hold_out)[0]
        return turn

    def _take(self, turn: Turn, answered: Verdict) -> None:
        self._turns += 1
        self._run.handoff(f"coder-to-tester--report-{self._turns:02}.md", turn.text)
        if turn.patch:
            self._run.handoff(f"coder-to-tester--attempt-{self._turns:02}.patch", turn.patch)
        if conflicts := self._run.apply(turn):
            self._news = f"Your last edits were not applied, as {listed(conflicts)} changed meanwhile. Read it again."
        if turn.ending == "dispute":
            self._hear(turn, answered)

    def _hear(self, dispute: Turn, answered: Verdict) -> None:
        run, tester = self._run, self._tester
        if any(finding.guard in GAMING for finding in answered.findings):
            run.waive(answered, dispute.text)
            return
        if not tester:
            raise Failed(
                f"The coder holds that {dispute.said['test']} is wrong, and only you can change it: {dispute.text}"
            )
        test, source, is_new = run.test_source(dispute.said["test"])
        if not test or test in self._heard or len(self._heard) >= HEARINGS:
            self._news = (
                "That test has had its hearing." if test else "There is no such test to dispute. Give its full id."
            )
            return
        self._heard.append(test)
        case = [tester.task, f"# The disputed test: {test}\n{source}", *[prompt("older-test")] * (not is_new)]
        ruling = run.agent("arbiter", "\n\n".join(case), fresh=True)
        wrong = bool(ruling.said.get("test_is_wrong"))
        record = {"test": test, "claim": dispute.text, "wrong": wrong, "ruling": ruling.text}
        run.note(f"dispute: {test} {'is wrong' if wrong else 'stands'}", dispute=record)
        if wrong:
            # The coder was right, so this turn costs it no attempt.
            self._attempts -= not dispute.patch and self._attempts > 1
            self._news = f"The arbiter agreed that {test} was wrong, and the tester was asked to amend it."
            tester.mend(prompt("amend", test=test, reason=ruling.text))
        elif dispute.patch:
            self._news = f"The arbiter ruled that {test} is right: {ruling.text}"
        else:
            self._take(self._ask(f"The arbiter ruled that {test} is right: {ruling.text}"), answered)
