"""The built-in workflows arrive as any plugin's do."""

from ..api import Workflow
from .fix import fix
from .harness import harness
from .implement import implement
from .refactor import refactor
from .verify import verify


def pytest_agentloop_workflows() -> list[Workflow]:
    return [implement, fix, refactor, verify, harness]
