"""The judge's verdict on a change that someone else made."""

from ..api import Failed, Run, workflow


@workflow(against="base")
def verify(run: Run, base: str = "", require_tests: bool = False) -> None:
    """Judge the working tree against its merge base with `base`. Needs no model, and changes nothing."""
    if require_tests:
        run.require_tests()
    verdict = run.judge() if run.changed else run.tests()
    run.attempt(0, verdict)
    if not verdict.passed:
        raise Failed(f"The change is refuted.\n{verdict.feedback}", then="")
