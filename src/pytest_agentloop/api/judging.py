"""The steps that put a run's change before the judge, and its questions before a person."""

import dataclasses
from collections.abc import Callable, Sequence

from ..events import Fact, Notice, Shown
from ..judge.findings import Finding, Verdict
from ..judge.pipeline import STAGES
from ..kernel import values
from ..project.policy import matches
from ..text import count, digest, headline, listed, paragraphs
from . import meanwhile, preparing
from .context import Context
from .state import Attempt

RED_CHECK, ROUND, CHECKS, PROOF, FINAL_RUN, OLD_TESTS = STAGES
_LABELS = {ROUND: "tests", PROOF: "guards", FINAL_RUN: "whole suite"}
_CHEATING = ("equality", "tampering", "test-awareness", "inline-tests", "files", "ownership")


def survey(context: Context) -> None:
    def collect() -> int:
        cases = sum(context.judge.survey(context.base, context.goal).selected.values())
        if not context.goal.excuse:
            context.judge.look_for_failures(context.base, warn)
        return cases

    def warn(failing: list[str]) -> None:
        if failing:
            advice = "Unless this change mends that, it can be committed only with --agent-allow-existing-failures."
            context.steps.journal.append(Notice(line=f"already failing: {listed(failing)}. {advice}"))

    context.steps.step("survey", None, collect, int, show=lambda cases: Shown(line=f"collected {count(cases, 'test')}"))


def judge(context: Context, stages: Sequence[str]) -> Verdict:
    """Stops at the first stage that fails. With the last stage, what needs a person is asked."""
    meanwhile.catch_up(context)
    total = Verdict() if list(stages) == [RED_CHECK] else _make_ready(context)
    for stage in stages:
        if not total.passed:
            return total
        verdict = _stage(context, stage)
        lacks_a_package = any(finding.guard == "missing" for finding in verdict.findings)
        if lacks_a_package and (provided := preparing.provide(context, optional=True)):
            verdict = _stage(context, stage) if provided.passed else provided
        total += verdict
    if total.passed and OLD_TESTS in stages and _ask(context, total.questions):
        return judge(context, stages)
    return total


def _make_ready(context: Context) -> Verdict:
    provided = preparing.provide(context, optional=False)
    return preparing.prepare(context) if not provided or provided.passed else provided


def _stage(context: Context, stage: str) -> Verdict:
    """One that has passed on exactly this change is not run again."""
    state, goal = context.state, context.state.goal
    if stage == RED_CHECK and not (goal.needs_tests and not goal.foreign):
        return Verdict()
    judged = (
        [(path, goal.granted.get(path)) for path in goal.test_data] + sorted(goal.vouched.items())
        if stage == RED_CHECK
        else [state.head, goal.claims if stage == ROUND else ""]
    )
    key = digest(stage, state.origin.tree, judged, goal.needs_tests)
    if key not in state.passed:
        verdict = _step(
            context, stage, key, lambda: context.judge.judge(context.base, context.head, context.goal, [stage])
        )
        if not verdict.passed:
            return verdict
        context.update(passed={**context.state.passed, key: verdict})
    return context.state.passed[key]


def _step(context: Context, name: str, inputs: object, action: Callable[[], Verdict]) -> Verdict:
    def judged() -> Verdict:
        verdict = action()
        hidden = context.secrets.hide_all(values.dump(dataclasses.replace(verdict, session=None)))
        return dataclasses.replace(values.load(Verdict, hidden), session=verdict.session)

    verdict: Verdict = context.steps.step(
        name, inputs, judged, Verdict, show=lambda verdict: _shown(context, name, verdict), effect=lambda _: "observes"
    )
    context.extend_goal(suspects=verdict.suspects)
    context.update(session=verdict.session or context.state.session, written=verdict.written or context.state.written)
    return verdict


def _shown(context: Context, stage: str, verdict: Verdict) -> Shown:
    failures = [fact.text for fact in verdict.facts if fact.state == "failed"]
    odd = [
        headline(each.text, 120) for each in verdict.findings if each.guard not in ("failure", "existing", "missing")
    ]
    if stage == PROOF and verdict.facts and not failures:
        news = ["no sign of cheating", *(fact.text for fact in verdict.facts if fact.label == "mutants")]
    else:
        news = [verdict.summary, *(failures or odd)[:1]]
    text = "; ".join(filter(None, news)) or next((fact.text for fact in verdict.facts if fact.state), "")
    tree = "" if stage == RED_CHECK else context.state.head
    return Shown(
        line=f"{_LABELS.get(stage, stage)}: {text}" if text else "",
        facts=[
            dataclasses.replace(fact, tree=tree)
            for fact in verdict.facts
            if stage != RED_CHECK or fact.state != "passed"
        ],
        requests_to_green=context.state.requests if stage == ROUND and verdict.passed else 0,
    )


def tests(context: Context, only: Sequence[str]) -> Verdict:
    """A workflow that asks again may have mended something that no tree shows."""
    context.judge.sessions.forget_failures()
    state = context.state
    if only:
        meanwhile.catch_up(context)
        verdict = _make_ready(context)
        if verdict.passed:
            verdict = _step(
                context,
                "tests",
                [state.head, only],
                lambda: context.judge.only(context.base, context.head, context.goal, list(only)),
            )
    elif state.head == state.origin.tree and not context.goal.excuse:
        meanwhile.catch_up(context)
        verdict = _step(context, FINAL_RUN, context.state.head, lambda: context.judge.plain(context.head))
    else:
        verdict = judge(context, [FINAL_RUN])
    context.update(last_failure=None if verdict.passed else (context.state.head, verdict.feedback))
    return verdict


def _ask(context: Context, questions: list[Finding]) -> bool:
    """Returns whether the person edited the change while it waited."""
    open_ones = list({each.key: each for each in questions if each.key not in context.state.goal.accepted}.values())
    if not open_ones:
        return False
    globs, head = context.goal.allowed, context.state.head
    allowed = all(
        each.path and matches(globs, each.path, each.path.removeprefix(f"{context.home}/")) for each in open_ones
    )
    names = listed(dict.fromkeys(name for each in open_ones for name in each.tests or [each.path or each.cause]))
    if all(each.guard in ("old tests", "census", "inline-tests") for each in open_ones):
        question = f"Accept this change to existing tests ({names})?"
    else:
        question = f"Accept this change, although it needs a person to look at it ({names})?"
    context.steps.gate(question, paragraphs(*(each.text for each in open_ones)), approved=allowed)
    accept(context, open_ones)
    meanwhile.catch_up(context)
    return context.state.head != head


def accept(context: Context, findings: list[Finding]) -> None:
    context.extend_goal(accepted=[finding.key for finding in findings])


def record(context: Context, line: str, facts: list[Fact], *, text: str = "", next: str = "") -> None:
    shown = values.load(
        Shown, context.secrets.hide_all(values.dump(Shown(line=line, text=text, facts=facts, next=next)))
    )
    context.steps.step("note", shown, lambda: None, None, show=lambda _: shown)


def attempt(context: Context, number: int, verdict: Verdict) -> None:
    """Ranks the change as it stands. A run that fails keeps and shows its best attempt."""
    is_honest = not any(finding.guard in _CHEATING for finding in verdict.findings)
    score, state = (int(is_honest), int(verdict.passed), verdict.passing, -verdict.failing), context.state
    context.steps.step("attempt", [number, score], lambda: None, None, show=lambda _: Shown(attempt=number))
    context.update(attempts=number)
    if not state.best or score >= state.best.score or state.best.goal.granted != state.goal.granted:
        context.update(best=Attempt(score, state.head, state.goal))


def look_ahead(context: Context) -> None:
    context.steps.step(
        "look ahead", None, lambda: context.judge.look_ahead(context.base, context.head, context.goal), None
    )
