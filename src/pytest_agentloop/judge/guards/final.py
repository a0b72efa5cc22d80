"""The final run: the user's own command, in a fresh process."""

import dataclasses

from ...events import FailedTest, Session
from ...text import cut, listed
from ...worker.protocol import Job, Outcome, file_of, function_of, under
from ..findings import Finding, Verdict, passed, unsure
from ..inquiry import Inquiry, recovered
from ..review import Review
from . import census


def check(inquiry: Inquiry) -> Verdict:
    job = inquiry.final_job
    outcome = inquiry.run(job, "running the suite")
    alone = _failed_tests_alone(inquiry, outcome)
    flaky: list[str] = []
    if alone and (unexplained := _fail_only_in_company(Review(inquiry, job, outcome), alone)):
        outcome = inquiry.run(dataclasses.replace(job, repeat=1), "running the suite again")
        flaky = recovered(unexplained, outcome)
        if set(unexplained) - set(flaky) - set(under(unexplained, inquiry.new_tests)):
            inquiry.baseline.ask_whole_suite()
    # Reports from pytest-xdist's workers carry only text.
    details = {failure.test: failure for failure in alone.failures} if alone else {}
    failures = [each if each.kind else details.get(each.test, each) for each in outcome.failures]
    review = Review(inquiry, job, dataclasses.replace(outcome, failures=failures, rerun=outcome.rerun + flaky))
    verdict = inquiry.goal.excusing(review.verdict())
    if (unsteady := sorted(review.new.intersection(flaky))) and not inquiry.goal.foreign:
        text = f"{listed(unsteady)} failed in one run of the suite and passed in the next. Remove the chance element."
        verdict += Verdict([Finding("either", "flaky", text, "flaky")])
    if verdict.passed:
        verdict = verdict + census.check(review) + _canary(inquiry, outcome)
    return dataclasses.replace(verdict, session=session(review.outcome, inquiry.change.head.id))


def _failed_tests_alone(inquiry: Inquiry, outcome: Outcome) -> Outcome | None:
    failed = outcome.having("failed")
    if not failed or outcome.status != 1 or any("::" not in test for test in failed):
        return None
    tests = sorted(set(map(function_of, failed)))
    return inquiry.run(
        Job(forced=under(tests, inquiry.final_job.forced), asked=tests, fresh=True), "trying the failed tests"
    )


def _fail_only_in_company(review: Review, alone: Outcome) -> list[str]:
    """Failures that fail alone too are real, which saves running the whole suite again to find out."""
    failed = review.outcome.having("failed")
    gone = set(recovered(failed, alone))
    real = [test for test in failed if test not in gone]
    old = [test for test in real if test not in review.new]
    return sorted(gone) if len(review.inquiry.baseline.failed(old)) == len(real) else []


def _canary(inquiry: Inquiry, outcome: Outcome) -> Verdict:
    if not (inquiry.change.lines or inquiry.change.test_lines):
        return Verdict()
    if outcome.alarms:  # They have been waived.
        return Verdict()
    if trouble := next(filter(None, outcome.canaries), "" if outcome.canaries else "it did not run"):
        return unsure("test runner", f"a test that must fail could not be tried ({trouble})", asks=True)
    return passed("test runner", "untouched by the change, and it still reports a failing test")


def session(outcome: Outcome, tree: str) -> Session:
    failures = []
    for failure in outcome.failures[:200]:
        frame = next((frame for frame in failure.frames if frame.path == file_of(failure.test)), None)
        failures.append(FailedTest(failure.test, file_of(failure.test), frame.line if frame else 1, failure.message))
    output = "\n".join(cut(line, 2000) for line in outcome.output.split("\n"))
    return Session(outcome.status, output, outcome.cases, failures, round(outcome.seconds, 2), tree)
