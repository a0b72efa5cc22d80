"""Changes the code and keeps the suite green."""

from ..api import Failed, Run, Spec, workflow
from .loop import Loop
from .message import commit_message
from .prompts import prompt


@workflow(needs_model=True)
def refactor(run: Run, spec: Spec, follows: str = "") -> None:
    """Change the code as a spec says, with no new tests, and commit when green."""
    if follows:
        run.inherit(follows)
    run.aim(spec)
    draft = run.agent("coder", prompt("refactor", spec=spec), apply=False)
    if not draft.patch:
        raise Failed(f"The coder changed nothing. It said: {draft.text}")
    Loop(run).until_green(draft)
    run.commit(commit_message(spec))
