"""Each requirement of the contract needs a test that ran."""

from ...events import Fact
from ..findings import Finding, Verdict
from ..inquiry import Inquiry

GUARD = "requirements"


def check(inquiry: Inquiry) -> Verdict:
    requirements = inquiry.requirements
    if not (requirements.stated and inquiry.goal.needs_tests):
        return Verdict()
    ran = sorted(inquiry.round.functions_having("passed"))
    rows, lacking, untested = [], [], []
    for label, text in requirements.stated.items():
        tests, excuse = requirements.covering(label, ran), requirements.excuse(label)
        rows.append([f"{label}: {text}", ", ".join(tests) or (f"none: {excuse}" if excuse else "none")])
        if not tests and excuse:
            untested.append(f"{label}: {text} ({excuse})")
        elif not tests:
            lacking.append(f"{label}: {text}")
    summary = f"{len(rows) - len(lacking) - len(untested)} of {len(rows)} covered by a test that passed"
    facts = [Fact(GUARD, summary, "failed" if lacking else "passed", ["Requirement", "Tests"], rows)]
    if untested:
        facts.append(Fact("not tested", "\n".join(untested)))
    findings = [Finding("tester", GUARD, "No test that ran is named for:\n" + "\n".join(lacking), GUARD)]
    return Verdict(findings if lacking else [], facts=facts, untested=untested)
