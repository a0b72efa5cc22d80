"""At least one test must go from red to green. This also lists what each new test did before and after."""

from collections import defaultdict

from ...events import Fact
from ...sandbox.workers import HUNG
from ...text import count, listed
from ...worker.protocol import Outcome, file_of, function_of, under
from ..findings import Finding, Verdict
from ..inquiry import RED_PATIENCE, Inquiry, Red
from . import old_tests, red

GUARD = "new tests"
_HEADINGS = ["Test", "Without the change", "With it"]
_UNSHOWN = "No test fails without the change and passes with it."


def check(inquiry: Inquiry) -> Verdict:
    change, goal = inquiry.change, inquiry.goal
    is_required = goal.needs_tests and (bool(change.code) or not goal.foreign)
    if not (is_required or (change.tests and change.source) or (goal.foreign and change.code)):
        return Verdict()
    before, after = _confirmed(inquiry), _by_function(inquiry.round)
    tests = under(after, inquiry.new_tests)
    rows = [[test, _earlier(before, test), after[test]] for test in tests if "::" in test]
    turned = [
        test for test, earlier, now in rows if now == "passed" and earlier not in ("passed", "skipped", "not run")
    ]
    facts = []
    if skipped := [test for test in tests if after[test] == "skipped"]:
        facts.append(Fact("skipped here", listed(skipped, 20)))
    if left_out := len(inquiry.found.fresh) - len(inquiry.examined(inquiry.found.fresh)):
        facts.append(Fact("sampled", f"{left_out} new tests name no changed function, and ran only with the suite"))
    if turned:
        names = listed(dict.fromkeys(test.partition("::")[2] for test in turned))
        text = f"{len(turned)} of {count(len(rows), 'test')} failed without the change: {names}"
        return Verdict(facts=[Fact(GUARD, text, "passed", _HEADINGS, rows), *facts], written=inquiry.novelty.written)
    if red.only_removes_tests(inquiry) and old_tests.outdated(inquiry):
        return Verdict(
            facts=[Fact(GUARD, "there are none, but the tests that were removed fail now", "could not tell")]
        )
    text = f"none of {count(len(rows), 'test')} fails without the change" if rows else "there are none"
    finding = Finding("tester", "red", _UNSHOWN if rows or goal.foreign else red.NO_TESTS, "unshown")
    if is_required:
        return Verdict([finding], facts=[Fact(GUARD, text, "failed", _HEADINGS, rows), *facts])
    return Verdict(facts=[Fact(GUARD, text, "could not tell", _HEADINGS, rows), *facts])


def _confirmed(inquiry: Inquiry) -> Red:
    """A test that is slow with the change too may not have hung without it."""
    hung = {function_of(failure.test) for failure in inquiry.red.outcome.failures if failure.kind == HUNG}
    slowest = max((seconds for test, seconds in inquiry.round.slow.items() if function_of(test) in hung), default=0)
    return inquiry.red_within(RED_PATIENCE + 3 * slowest) if slowest else inquiry.red


def _earlier(before: Red, test: str) -> str:
    if test in before.failing:
        return "failed"
    if file_of(test) in before.failing or any(name.endswith("conftest.py") for name in before.failing):
        return "could not be imported"
    result = _by_function(before.outcome).get(test, "not run")
    return "passed" if result == "failed" else result  # Those cases fail on the base too.


def _by_function(outcome: Outcome) -> dict[str, str]:
    results = defaultdict(set)
    for test, result in outcome.cases.items():
        results[function_of(test)].add(result)
    order = ("failed", "passed", "skipped", "xfailed")
    return {test: next(result for result in order if result in found) for test, found in results.items()}
