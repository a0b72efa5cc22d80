"""Judge, repair, and judge again, until the change is green or has met a dead end."""

import re

from ..api import GAMING, RESUME, Fact, Failed, Finding, Refuted, Run, Turn, Verdict
from ..text import count, listed, paragraphs
from .challenger import Challenger
from .dead_ends import DeadEnds
from .prompts import advice, prompt
from .tester import Tester

HEARINGS = 5
_WAIVABLE = (*GAMING, "census")
_ASSUMED = re.compile(r"^\W*Assum\w+\W*:[ \t*]*(.+)$", re.MULTILINE)
_ADMITTED = re.compile(r"^\W*Known faults?\W*:[ \t*]*(?!none\W*$)(\S.*)$", re.MULTILINE | re.IGNORECASE)
_GONE = re.compile(r"\b(ImportError|ModuleNotFoundError|AttributeError)\b")


class Loop:
    def __init__(self, run: Run, tester: Tester | None = None, *, follows_renames: bool = False) -> None:
        """With `follows_renames`, the tester brings old tests in line with the names that the coder has changed."""
        self._run, self._follows_renames = run, follows_renames
        self._tester = tester or Tester(run, "Keep the suite green.", amends_old_tests=False)
        self._challenger, self._dead_ends = Challenger(run, self._tester.task), DeadEnds()
        self._earlier_attempts = self._turns = run.attempts
        self._repairs = 0
        self._advised = False
        self._rulings: list[list[str]] = []
        self._assumed = dict.fromkeys(_ASSUMED.findall(self._tester.task.partition("\n# Contract\n")[2]))
        self._admitted: list[str] = []
        self._news = ""

    def until_green(self, draft: Turn) -> None:
        self._take(draft, Verdict())
        self._settle()

    def commit(self, message: str) -> None:
        """A git hook, or a commit that someone has made meanwhile, may call for another repair."""
        while True:
            try:
                self._run.commit(message)
                return
            except Refuted as refuted:
                self._answer(refuted.verdict)
                self._settle()

    def _settle(self) -> None:
        try:
            while not (verdict := self._judge()).passed:
                self._answer(verdict)
        except Failed:
            self._challenger.report()
            raise

    def _judge(self) -> Verdict:
        """Cheapest first, so that the whole suite runs once."""
        run, challenger = self._run, self._challenger
        verdict = run.judge("red check", "round")
        if verdict.passed and verdict.advice and not self._advised and self._repairs < run.settings.max_retries:
            self._advised, verdict = True, Verdict(verdict.advice, passing=verdict.passing)
        elif verdict.passed and challenger.catches():
            return self._judge()
        if verdict.passed:
            verdict += run.checks()
        if verdict.passed and challenger.is_due:
            challenged = challenger.challenge(verdict, self._admitted)
            if challenged.added_tests:
                return self._judge()
            verdict += challenged.proof
        elif verdict.passed:
            verdict += run.proof()
        if verdict.passed:
            verdict += run.judge("final run")
        run.attempt(self._earlier_attempts + self._repairs + 1, verdict)
        if verdict.passed:
            challenger.report()
            if self._admitted:
                run.note("", Fact("known faults", "\n".join(self._admitted)))
            verdict += run.judge()
        return verdict

    def _answer(self, verdict: Verdict) -> None:
        self._dead_ends.meet(verdict)
        if self._follows_renames and self._brings_tests_in_line(verdict):
            return
        for_tester = [finding for finding in verdict.findings if self._is_for_tester(finding)]
        for_coder = [finding for finding in verdict.findings if finding not in for_tester]
        if for_tester:
            self._dead_ends.tester_repairs += 1
            self._tester.mend(advice(for_tester))
        if for_coder:
            self._repair(Verdict(for_coder))

    def _brings_tests_in_line(self, verdict: Verdict) -> bool:
        """The tester says whether the spec asks for a name to go. If it does not, the coder must keep it."""
        failures = [finding for finding in verdict.findings if finding.guard in ("failure", "missing")]
        if not any(_GONE.search(finding.text) for finding in failures):
            return False
        self._dead_ends.tester_repairs += 1
        self._follows_renames = bool(self._tester.mend(prompt("rename", feedback=Verdict(failures).feedback)).patch)
        return self._follows_renames

    def _is_for_tester(self, finding: Finding) -> bool:
        """What could be either agent's fault goes to the coder first, and to the tester if that does not help."""
        is_second_time = self._dead_ends.times_seen(finding) == 2 and self._tester.amends_old_tests
        return finding.owner == "tester" or (finding.owner == "either" and is_second_time)

    def _repair(self, verdict: Verdict) -> None:
        limit = self._run.settings.max_retries
        if self._repairs >= limit:
            reason = f"Out of retries after {count(self._repairs + 1, 'attempt')}.\n{verdict.feedback}"
            raise Failed(reason, then=f"{RESUME} --agent-max-retries {limit + 5}")
        self._repairs += 1
        for finding in verdict.findings:
            if finding.guard == "missing":
                self._run.forbid_stub(finding.cause)
        self._take(self._ask(paragraphs(self._challenger.explain(verdict), advice(verdict.findings))), verdict)

    def _ask(self, feedback: str) -> Turn:
        feedback, self._news = paragraphs(self._news, feedback), ""
        self._run.handoff(f"tester-to-coder--feedback-{self._turns:02}.md", feedback)
        return self._run.agent("coder", feedback, apply=False)

    def _take(self, turn: Turn, answered: Verdict) -> None:
        run = self._run
        self._turns += 1
        run.handoff(f"coder-to-tester--report-{self._turns:02}.md", turn.text)
        if turn.patch:
            run.handoff(f"coder-to-tester--attempt-{self._turns:02}.patch", turn.patch)
        self._assumed |= dict.fromkeys(_ASSUMED.findall(turn.text))
        if self._assumed:
            run.note("", Fact("assumed", "\n".join(self._assumed)))
        self._admitted = _ADMITTED.findall(turn.text)
        if conflicts := run.apply(turn):
            self._news = f"Your last edits were not applied, as {listed(conflicts)} changed meanwhile. Read it again."
        if turn.ending != "dispute":
            return
        if rejected := [finding for finding in answered.findings if finding.guard in _WAIVABLE]:
            detail = paragraphs(f"The coder says: {turn.text}", *(finding.text for finding in rejected), run.diff())
            run.gate("Accept code that the guards rejected, because the spec asks for it?", detail)
            run.accept(rejected)
        else:
            self._hear(turn, answered)

    def _hear(self, dispute: Turn, answered: Verdict) -> None:
        run, found = self._run, self._run.disputed(dispute.said["test"])
        if found.test and not (found.is_new or self._tester.amends_old_tests):
            raise Failed(f"The coder holds that {found.test} is wrong, and only you can change it: {dispute.text}")
        if not found.test:
            self._news = "There is no such test to dispute. Give its full id."
            return
        if found.test in (ruling[0] for ruling in self._rulings) or len(self._rulings) >= HEARINGS:
            self._news = "That test has had its hearing."
            return
        case = paragraphs(self._tester.task, f"# The disputed test: {found.test}\n{found.source}")
        ruling = run.agent("arbiter", case if found.is_new else paragraphs(case, prompt("older-test")), fresh=True)
        is_wrong = bool(ruling.said.get("test_is_wrong"))
        if_wrong = "was wrong" if found.is_new else "was out of date"
        self._record([found.test, dispute.text, if_wrong if is_wrong else "stood", ruling.text])
        if is_wrong:
            self._amend(found.test, found.is_new, ruling.text)
            if not dispute.patch:  # The coder was right, so this turn costs it no attempt.
                self._repairs = max(0, self._repairs - 1)
        elif dispute.patch:
            self._news = f"The arbiter ruled that {found.test} is right: {ruling.text}"
        else:
            self._take(self._ask(f"The arbiter ruled that {found.test} is right: {ruling.text}"), answered)

    def _record(self, ruling: list[str]) -> None:
        self._rulings.append(ruling)
        text = listed(f"{test} {outcome}" for test, _, outcome, _ in self._rulings)
        fact = Fact("disputes", text, "", ["Test", "The coder's claim", "Ruling", "Why"], list(self._rulings))
        self._run.note(f"dispute: {ruling[0]} {ruling[2]}", fact)

    def _amend(self, test: str, is_new: bool, reason: str) -> None:
        if self._challenger.drop(test):
            self._news = f"The arbiter found that the spec does not settle {test}, so it was dropped."
            return
        self._news = f"The arbiter agreed that {test} was wrong, and the tester was asked to amend it."
        self._tester.mend(prompt("amend" if is_new else "amend-old", test=test, reason=reason), sees_change=not is_new)
