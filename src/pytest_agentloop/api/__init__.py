"""All that a workflow author imports."""

from ..agents.task import Turn
from ..errors import RESUME, TELL, Failed, GaveUp, Rejected, UsageError
from ..events import Fact
from ..judge.findings import Finding, Verdict
from ..options import GAMING
from .definition import Spec, Workflow, workflow
from .delivery import Refuted
from .proposal import Proposal, Tried
from .run import Run

__all__ = [
    "GAMING",
    "RESUME",
    "TELL",
    "Fact",
    "Failed",
    "Finding",
    "GaveUp",
    "Proposal",
    "Refuted",
    "Rejected",
    "Run",
    "Spec",
    "Tried",
    "Turn",
    "UsageError",
    "Verdict",
    "Workflow",
    "workflow",
]
