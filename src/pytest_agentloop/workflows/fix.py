"""Makes the user's own failing tests pass."""

from ..api import Run, workflow
from ..text import cut, listed
from .loop import Loop
from .prompts import prompt


@workflow
def fix(run: Run) -> None:
    """Make the session's failing tests pass, and commit."""
    first = run.tests()
    if first.passed:
        return
    run.aim(first.feedback, fixing=True)
    # A failure that is gone the second time was flaky, and is not the coder's to mend.
    if run.round().passed and run.tests().passed:
        return
    draft = run.agent("coder", prompt("fix", feedback=first.feedback), apply=False)
    Loop(run).until_green(draft)
    names = [test.rpartition("::")[2] for test in first.suspects] or ["the test session"]
    run.commit(f"{cut('Fix ' + listed(names, 1), 100)}\n\n" + "\n".join(f"- {test}" for test in first.suspects[:50]))
