"""Each old test must still be there, with no fewer cases, and none that ran may now skip."""

from collections import Counter

from ...project import units
from ...text import count, cut, digest, listed
from ...worker.protocol import file_of, function_of, under
from ..findings import Finding, Owner, Verdict, failed, passed, unsure
from ..review import Review, suspects
from . import inline, old_tests

GUARD = "suite"


def check(review: Review) -> Verdict:
    inquiry, outcome = review.inquiry, review.outcome
    if inquiry.goal.foreign and inquiry.survey.outcome.status not in (0, 1, 2, 5):
        return unsure(GUARD, "pytest cannot start on the base, so its tests cannot be compared", asks=True)
    counted = f"{count(sum(inquiry.survey.selected.values()), 'test')} before, {len(outcome.cases)} now"
    if not (lost := _lost(review)):
        return passed(GUARD, counted)
    groups: dict[tuple[Owner, str], list[str]] = {}
    causes = [*old_tests.losses(inquiry), *inquiry.change.settings]
    for test in lost:
        groups.setdefault(_blame(review, test, causes), []).append(test)
    findings = []
    for (owner, path), tests in groups.items():
        text = f"{count(len(tests), 'test')} that ran before now skip, xfail, are left out or have fewer cases: "
        findings.append(Finding(owner, "census", text + cut(listed(tests, 20), 2000), digest(tests), tests, path))
    blamed = {test for finding in findings if finding.owner == "coder" for test in finding.tests}
    return failed(GUARD, f"{counted}; lost: {listed(lost)}", *findings) + Verdict(suspects=suspects(blamed))


def _blame(review: Review, test: str, causes: list[str]) -> tuple[Owner, str]:
    """Who must answer for a lost test, and the file that a person would be approving."""
    inquiry, now = review.inquiry, review.inquiry.found.moved.get(test, test)
    skipped = under(review.outcome.having("skipped", "xfailed"), [now, *{file_of(now)} & set(review.outcome.cases)])
    if skipped and not review.skips_itself(skipped[0]):
        return "coder", ""
    if file_of(test) in inquiry.change.tests or (inquiry.goal.foreign and not causes):
        return "person", file_of(test)
    return ("person", causes[0]) if causes else ("coder", "")


def _lost(review: Review) -> list[str]:
    inquiry, outcome = review.inquiry, review.outcome
    earlier_name = {new: old for old, new in inquiry.found.moved.items()}

    def counts(*results: str) -> Counter[str]:
        return Counter(earlier_name.get(name, name) for name in map(function_of, outcome.having(*results)))

    ran, passing, unrun = counts("passed", "failed"), counts("passed"), counts("skipped", "xfailed")
    short = [name for name, cases in inquiry.survey.selected.items() if ran[name] < cases or unrun[name]]
    exempt = {*_answered_elsewhere(review, short, unrun), *under(short, review.existing)}
    lost = []
    for name, cases in sorted(inquiry.baseline.of([name for name in short if name not in exempt]).items()):
        before = Counter(cases.values())
        vanished = ran[name] + unrun[name] < len(cases) and file_of(name) not in outcome.cases
        # Skipping a test that failed is no way to mend it.
        evaded = ran[name] < before["passed"] + before["failed"]
        if passing[name] < before["passed"] or vanished or evaded:
            lost.append(name)
    return lost


def _answered_elsewhere(review: Review, short: list[str], unrun: Counter[str]) -> list[str]:
    """Removed tests and changed doctests have guards of their own. A doctest's name is only its place."""
    inquiry, change = review.inquiry, review.inquiry.change
    removed = {f"{path}::{name}" for path, found in change.test_units.items() for name in found.removed}
    removed -= set(inquiry.novelty.moves)
    found = [name for name in short if inquiry.survey.functions[name].definition in removed]
    source = set(change.source)
    before, now = (
        sum(file_of(test) in source for test in tests) for tests in (inquiry.survey.selected, review.outcome.cases)
    )
    if now >= before or inline.lost(change):
        found += [name for name in short if file_of(name) in source and not (unrun[name] or _is_in_place(review, name))]
    return found + under(short, inquiry.goal.amendable if change.tests else [])


def _is_in_place(review: Review, doctest: str) -> bool:
    """If its definition still has the examples, they were hidden and not moved."""
    for name, unit in units.of(review.inquiry.change.head.text(file_of(doctest))).items():
        if doctest.endswith("." + name.replace("::", ".")) and ">>>" in unit.text:
            return not inline.lost(review.inquiry.change)
    return False
