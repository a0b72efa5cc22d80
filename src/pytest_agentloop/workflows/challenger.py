"""The challenger's part in the loop: it tries to prove a green change wrong, and only its tests count."""

from dataclasses import dataclass

from ..api import Fact, GaveUp, Proposal, Refuted, Run, Tried, Turn, Verdict
from ..text import count, cut, listed, paragraphs
from .prompts import prompt

MISSED_CASES = 2  # Each repair risks more than it may gain.
SLOW_TESTS = 2  # Seconds. The proof of quicker ones is waited for, since it may refute the change.
_SHOWN_MUTANTS = 12

REGRESSION, MISSED, CAUGHT, KILLS = "regression", "missed case", "caught a later attempt", "catches a small fault"
PIN, LEFT, DROPPED = "passes", "not pursued", "left open"
_KEPT = (REGRESSION, MISSED, CAUGHT, KILLS)


@dataclass(frozen=True)
class Challenged:
    proof: Verdict
    added_tests: bool = False


@dataclass(frozen=True)
class _Pass:
    proposal: Proposal
    fates: dict[str, str]

    def having(self, *fates: str) -> list[str]:
        return [test for test, fate in self.fates.items() if fate in fates]


class Challenger:
    def __init__(self, run: Run, task: str) -> None:
        self._run, self._task = run, task
        self._passes: list[_Pass] = []
        self._challenged: list[str] = []  # A checkpoint for each pass.
        self._said = ""

    @property
    def is_due(self) -> bool:
        return len(self._challenged) < self._run.settings.challenges and self._run.checkpoint() not in self._challenged

    def challenge(self, tested: Verdict, admitted: list[str]) -> Challenged:
        """The proof, and one pass unless the proof refutes the change. `admitted` are faults that the coder knows."""
        earlier, checkpoint = list(self._challenged), self._run.checkpoint()
        try:
            proof, turn = self._prove_and_ask(tested, admitted, is_again=bool(earlier))
        except Refuted as refuted:
            return Challenged(refuted.verdict)
        self._challenged.append(checkpoint)
        return Challenged(proof, added_tests=bool(turn and self._take(turn, earlier, proof)))

    def _prove_and_ask(self, tested: Verdict, admitted: list[str], *, is_again: bool) -> tuple[Verdict, Turn | None]:
        """Where tests are slow, the challenger starts at once, and hears of the proof when that is done."""
        run, proofs = self._run, list[Verdict]()

        def prove() -> Verdict:
            if not (proof := run.proof()).passed:
                raise Refuted(proof)
            proofs.append(proof)
            run.look_ahead()
            return proof

        def ask() -> Turn | None:
            diff = f"# The change\n{cut(run.diff(), 80_000)}"
            text = paragraphs(prompt("challenge-again"), diff) if is_again else self._first_prompt(diff, tested)
            text = paragraphs(text, _section("Faults that the coder admits, which count only with a test", admitted))
            try:
                return run.agent("challenger", text, writes="new tests", fresh=not is_again, news=news, apply=False)
            except GaveUp:
                return None

        def news() -> str:
            return _weak_spots(proofs[0]) if proofs and not is_again else ""

        proof, turn = run.parallel(prove, ask) if tested.test_seconds > SLOW_TESTS else (prove(), ask())
        return proof, turn

    def _take(self, turn: Turn, earlier: list[str], proof: Verdict) -> bool:
        """Returns whether any of its tests joined the change."""
        run = self._run
        self._said = turn.text
        run.handoff(f"challenger-to-coder--report-{len(self._challenged):02}.md", turn.text)
        if not turn.patch:
            return False
        proposal = run.propose(turn, earlier, proof.survivors)
        fates: dict[str, str] = {}
        for tried in proposal.tried:
            fates[tried.test] = _fate(tried, 0 if earlier else MISSED_CASES - list(fates.values()).count(MISSED))
        self._passes.append(found := _Pass(proposal, fates))
        run.note(f"challenger: {self._tally([found]) or 'found nothing'}")
        if kept := found.having(*_KEPT):
            proposal.keep(kept)
        return bool(kept)

    def catches(self) -> bool:
        """Tries the tests that pin behaviour on a new attempt. Those that fail join the change."""
        caught = False
        for each in self._passes if self._run.checkpoint() not in self._challenged else ():
            if failing := each.proposal.failing(each.having(PIN)):
                each.fates.update(dict.fromkeys(failing, CAUGHT))
                each.proposal.keep(each.having(*_KEPT))
                caught = True
        return caught

    def explain(self, verdict: Verdict) -> str:
        """What the coder should know of the failing tests that are the challenger's."""
        failing = {test.partition("[")[0] for finding in verdict.findings for test in finding.tests}
        lines = [f"- {test}: {fate}" for each in self._passes for test, fate in each.fates.items() if test in failing]
        return prompt("challenged", tests="\n".join(lines), said=cut(self._said, 3000)) if lines else ""

    def drop(self, test: str) -> bool:
        """Returns whether the test was the challenger's."""
        for each in self._passes:
            if test in each.fates:
                each.fates[test] = DROPPED
                each.proposal.keep(each.having(*_KEPT))
                return True
        return False

    def report(self) -> None:
        if not self._challenged:
            return
        text = (
            f"{count(len(self._challenged), 'look')} at the change: {self._tally(self._passes) or 'it found no fault'}"
        )
        if self._run.checkpoint() not in self._challenged:
            text += ". The last repair was not challenged"
        rows = [[test, fate] for each in self._passes for test, fate in each.fates.items() if fate != PIN]
        left = [f"{test} ({fate})" for test, fate in rows if fate in (LEFT, DROPPED)]
        facts = [Fact("challenger", text, "", ["Test", "What it showed"], rows)]
        if left:
            facts.append(Fact("left open", f"these tests fail, and are not committed: {listed(left, 10)}"))
        self._run.note("", *facts)

    def _tally(self, passes: list[_Pass]) -> str:
        found = {fate: [test for each in passes for test in each.having(fate)] for fate in (REGRESSION, CAUGHT, MISSED)}
        groups = {REGRESSION: found[REGRESSION] + found[CAUGHT], MISSED: found[MISSED]}
        names = {fate: listed((test.rpartition("::")[2] for test in tests), 3) for fate, tests in groups.items()}
        return ", ".join(f"{count(len(tests), fate)} ({names[fate]})" for fate, tests in groups.items() if tests)

    def _first_prompt(self, diff: str, tested: Verdict) -> str:
        return paragraphs(self._task, diff, _section("Requirements that have no test", tested.untested))


def _weak_spots(proof: Verdict) -> str:
    survivors = list(dict.fromkeys(each.description for each in proof.survivors))
    return paragraphs(
        _section("Small faults that the tests do not notice", survivors[:_SHOWN_MUTANTS]),
        _section("Changed code that no test was seen to run", proof.unshown[:20]),
    )


def _section(title: str, lines: list[str]) -> str:
    return "\n".join([f"# {title}", *lines]) if lines else ""


def _fate(tried: Tried, room_for_missed: int) -> str:
    if not tried.fails:
        return KILLS if tried.kills else PIN
    if tried.passed_earlier:
        return REGRESSION
    return MISSED if room_for_missed > 0 else LEFT
