"""The tester's part in the loop: first tests, held-out tests, stronger tests and amendments."""

from ..api import Failed, Run, Turn, Verdict
from .prompts import prompt

RED_CHECKS = 3
HELD_OUT_SETS = 2


class Tester:
    __test__ = False  # Its name would have pytest collect it from a test that imports it.

    def __init__(self, run: Run, task: str) -> None:
        self._run, self.task = run, task
        self._messages = self._sets = 0
        self._held: Turn | None = None
        self._strengthened = False
        self.wants_held_out = True

    def write(self) -> Turn:
        return self._run.agent("tester", self.task, apply=False)

    def land(self, tests: Turn) -> None:
        self._apply(tests)
        self.check_red()

    def check_red(self) -> None:
        for tries_left in reversed(range(RED_CHECKS)):
            if (verdict := self._run.red_check()).passed:
                return
            if tries_left:
                self._tell(verdict.feedback)
        if verdict.findings[0].guard == "green-already":
            raise Failed("The new tests keep passing with no change to the code, so the spec may be met already.")
        raise Failed(f"The tester wrote no usable tests.\n{verdict.feedback}")

    def mend(self, feedback: str) -> None:
        """An amended test must fail on the untouched source like any other."""
        if self._tell(feedback).patch:
            self.check_red()

    def hold_out(self) -> None:
        """Asks for tests that stay off the disk, and so out of the coder's reach."""
        if self.wants_held_out and not self._held and self._sets < HELD_OUT_SETS:
            self.wants_held_out, self._sets = False, self._sets + 1
            turn = self._side_request("hold-out", prompt("hold-out"))
            self._held = turn if turn.patch else None
            if not turn.patch:
                self._run.note("", held_out="the tester added none")

    def run_held_out(self) -> Verdict | None:
        held, self._held = self._held, None
        if not held:
            return None
        if self._apply(held):
            self._run.note("held-out tests: dropped", held_out="dropped, since their file had changed")
            return None
        verdict = self._run.round()
        self.wants_held_out = not verdict.passed
        result = "passed" if verdict.passed else "failed, and were then shown to the coder"
        self._run.note(f"held-out tests: {result}", held_out=f"{', '.join(held.patch)}: {result}")
        return verdict

    def strengthen(self, proof: Verdict) -> bool:
        """Shows the tester the surviving mutants, once. True if it added tests."""
        survivors = proof.evidence.get("mutants", [0, []])[1]
        if self._strengthened or not survivors:
            return False
        self._strengthened = True
        turn = self._side_request("strengthen", prompt("strengthen", survivors="\n".join(survivors[:12])))
        added = bool(turn.patch) and not self._apply(turn)
        self._run.note("", strengthened="the tester added tests" if added else "the tester added nothing")
        return added

    def _side_request(self, purpose: str, text: str) -> Turn:
        return self._run.agent("tester", text, writes="new tests", purpose=purpose, blind=True, apply=False)

    def _tell(self, feedback: str) -> Turn:
        self._messages += 1
        self._run.handoff(f"runner-to-tester--feedback-{self._messages:02}.md", feedback)
        turn = self._run.agent("tester", feedback, blind=True, apply=False)
        self._apply(turn)
        return turn

    def _apply(self, turn: Turn) -> list[str]:
        conflicts = self._run.apply(turn)
        if turn.patch and not conflicts:
            self._run.note("", covers=turn.text)
        return conflicts
