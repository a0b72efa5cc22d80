"""pytest-xdist's workers collect and run for themselves, so each makes the same selection and has its own canary."""

from typing import Any

import pytest

from .canary import Canary
from .channel import dump_stack_on_signal
from .details import Project
from .protocol import Job
from .selection import Selection


def join(config: pytest.Config, orders: dict[str, Any]) -> None:
    job = Job(**orders["job"])
    project = Project(orders["root"], job.changed, job.changed_tests)
    facts: list[dict[str, Any]] = []
    vars(config)["workeroutput"]["agentloop"] = facts
    config.pluginmanager.register(Selection(job, project))
    config.pluginmanager.register(Canary(project, lambda kind, **data: facts.append(data)))
    dump_stack_on_signal()
