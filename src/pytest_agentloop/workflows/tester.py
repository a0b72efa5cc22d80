"""The tester's part in the loop: the first tests, and amendments."""

from ..api import TELL, Failed, Run, Turn
from ..text import paragraphs
from . import prompts

RED_CHECKS = 3


class Tester:
    __test__ = False  # Its name would have pytest collect it from a test that imports it.

    def __init__(self, run: Run, task: str, *, amends_old_tests: bool = True) -> None:
        self._run, self.task, self.amends_old_tests = run, task, amends_old_tests
        self._messages = 0
        self._knows_the_task = self._writes_new_tests = False

    def write(self) -> Turn:
        self._knows_the_task = self._writes_new_tests = True
        return self._run.agent("tester", self.task, after="planner", blind=True, apply=False)

    def land(self, tests: Turn) -> None:
        self._apply(tests)
        self.check_red()

    def check_red(self) -> None:
        for tries_left in reversed(range(RED_CHECKS)):
            if (verdict := self._run.red_check()).passed:
                return
            if tries_left:
                self._tell(verdict.feedback, blind=True)
        if verdict.findings[0].guard == "green-already":
            raise Failed(
                "The new tests keep passing with no change to the code, so the spec may be met already.", then=TELL
            )
        raise Failed(f"The tester wrote no usable tests.\n{verdict.feedback}", then=TELL)

    def mend(self, feedback: str, *, sees_change: bool = False) -> Turn:
        """An amended test must fail on the untouched source like any other."""
        turn = self._tell(feedback, blind=self._writes_new_tests and not sees_change)
        if turn.patch and self._writes_new_tests:
            self.check_red()
        return turn

    def _tell(self, feedback: str, *, blind: bool) -> Turn:
        self._messages += 1
        self._run.handoff(f"runner-to-tester--feedback-{self._messages:02}.md", feedback)
        prompt = (
            feedback if self._knows_the_task else paragraphs(f"The coder was given this task:\n\n{self.task}", feedback)
        )
        self._knows_the_task = True
        instructions = None if self._writes_new_tests else prompts.prompt("test-keeper")
        turn = self._run.agent("tester", prompt, instructions=instructions, blind=blind, apply=False)
        self._apply(turn)
        return turn

    def _apply(self, turn: Turn) -> None:
        if not self._run.apply(turn):
            self._run.claim(turn.text)
