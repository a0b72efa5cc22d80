"""All that a workflow author imports."""

from ..agents.task import Turn
from ..errors import Failed, Rejected, UsageError
from ..verdict.findings import GAMING, Finding, Verdict
from .definition import Spec, Workflow, workflow
from .run import Run

__all__ = [
    "GAMING",
    "Failed",
    "Finding",
    "Rejected",
    "Run",
    "Spec",
    "Turn",
    "UsageError",
    "Verdict",
    "Workflow",
    "workflow",
]
