"""Makes the user's own failing tests pass."""

from ..api import Run, workflow
from ..text import cut, listed
from .loop import Loop
from .prompts import prompt
from .tester import Tester


@workflow
def fix(run: Run) -> None:
    """Make the session's failing tests pass, and commit."""
    run.aim("", fixing=True)
    first = run.tests()
    run.aim(first.feedback, fixing=True)
    # A failure that is gone the second time was flaky, and is not the coder's to mend.
    if not run.changed and (first.passed or (run.round().passed and run.tests().passed)):
        if first.passed:
            run.step_aside()
        return
    task = prompt("fix", feedback=first.feedback)
    loop = Loop(run, Tester(run, task, amends_old_tests=False))
    loop.until_green(run.agent("coder", task, apply=False))
    names = [test.rpartition("::")[2] for test in first.suspects] or ["the test session"]
    loop.commit(f"{cut('Fix ' + listed(names, 1), 100)}\n\n" + "\n".join(f"- {test}" for test in first.suspects[:50]))
