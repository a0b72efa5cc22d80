"""From a spec to a tested commit. A copy of this file works as a workflow of your own."""

from pytest_agentloop.api import Run, Spec, workflow
from pytest_agentloop.workflows.loop import Loop
from pytest_agentloop.workflows.message import commit_message
from pytest_agentloop.workflows.tester import Tester

REVIEW = "Do these tests say what you mean? You may edit them before you approve."


@workflow(needs_model=True)
def implement(run: Run, spec: Spec, review: bool = False, follows: str = "") -> None:
    """Have a tester and a coder implement a spec, and commit when green."""
    if follows:
        run.inherit(follows)
    run.aim(spec)

    plan = run.parallel(lambda: run.agent("planner", f"# Spec\n{spec}"), run.survey)[0].text
    run.aim(plan)
    run.note("the plan:", text=plan)
    run.handoff("planner-to-coder--contract.md", plan)
    run.handoff("planner-to-tester--contract.md", plan)
    task = f"# Spec\n{spec}\n\n# Contract\n{plan}"

    tester = Tester(run, task)
    _, draft = run.parallel(
        lambda: tester.land(tester.write()),
        lambda: run.agent("coder", task, after="planner", apply=False),
    )
    if review:
        run.gate(REVIEW, f"{plan}\n\n{run.diff()}")
        tester.check_red()

    loop = Loop(run, tester)
    loop.until_green(draft)
    loop.commit(commit_message(spec, plan))
