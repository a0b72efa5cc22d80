"""Changes the code and keeps the suite green."""

from ..api import TELL, Failed, Run, Spec, workflow
from .loop import Loop
from .message import commit_message
from .prompts import prompt
from .tester import Tester


@workflow(needs_model=True)
def refactor(run: Run, spec: Spec, follows: str = "") -> None:
    """Change the code as a spec says, keep what it does, and commit when green."""
    if follows:
        run.inherit(follows)
    run.aim(spec)
    task = prompt("refactor", spec=spec)
    draft, _ = run.parallel(lambda: run.agent("coder", task, apply=False), run.survey)
    if not (draft.patch or run.changed):
        raise Failed(f"The coder changed nothing. It said: {draft.text}", then=TELL)
    loop = Loop(
        run,
        Tester(run, f"# Spec\n{spec}\n\nThis is a refactoring, so behaviour must stay the same."),
        follows_renames=True,
    )
    loop.until_green(draft)
    loop.commit(commit_message(spec, draft.text))
