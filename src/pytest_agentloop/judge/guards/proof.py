"""The guards on tests that pass already, which share one session."""

from ..findings import Verdict
from ..inquiry import Inquiry
from ..probe import Probe
from . import disguise, emptied, mutants, order, values


def check(inquiry: Inquiry) -> Verdict:
    probe, verdict = Probe(inquiry), Verdict()
    for guard in (order, values, disguise, emptied, mutants):
        verdict += inquiry.goal.excusing(guard.check(probe))
        if not verdict.passed:
            break
    return verdict
