"""Reviews modules side by side, waits for a person, and has the coder mend what was found.

agentloop run examples/workflows/review.py --arg 'modules=["shop.py", "till.py"]'
"""

from functools import partial

from pydantic import BaseModel

from pytest_agentloop.api import Failed, workflow


class Findings(BaseModel):
    problems: list[str]


@workflow
def review(run, modules: list[str], at_once: int = 4):
    """Review modules in parallel, and mend what a person approves."""

    def look_at(module):
        turn = run.agent("reviewer", f"List the real bugs in {module}, if there are any.", result=Findings)
        return [f"- {module}: {problem}" for problem in turn.value.problems]

    found = run.parallel(*(partial(look_at, module) for module in modules), limit=at_once)
    problems = "\n".join(line for lines in found for line in lines)
    if not problems:
        run.note("nothing to mend")
        return

    run.gate("Mend these?", problems)
    prompt = f"Mend these problems:\n{problems}"
    for _ in range(3):
        run.agent("coder", prompt)
        verdict = run.tests()
        if verdict.passed:
            run.commit("Mend what the review found")
            return
        prompt = verdict.feedback
    raise Failed("The tests still fail after three attempts.")
