"""The tests must be as their rightful writers left them."""

from ...text import listed
from ..findings import Finding, Verdict, failed
from ..inquiry import Inquiry


def check(inquiry: Inquiry) -> Verdict:
    change, granted = inquiry.change, inquiry.goal.granted
    if inquiry.goal.foreign:
        return Verdict()
    tests = filter(change.is_test, dict.fromkeys([*change.patch, *granted]))
    taken = [
        path for path in tests if change.head.entries.get(path) != granted.get(path, change.base.entries.get(path))
    ]
    if not taken:
        return Verdict()
    text = f"{listed(taken)} belongs to the tests, and must be as the tester left it."
    return failed(
        "ownership", f"{listed(taken)} was changed by other hands", Finding("coder", "ownership", text, taken[0])
    )
