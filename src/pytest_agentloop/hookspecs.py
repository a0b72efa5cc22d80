"""Hooks for other plugins. They are called in the supervising process, which loads no `conftest.py`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .api import Workflow
    from .config import Settings
    from .models.protocol import Replier


@pytest.hookspec
def pytest_agentloop_workflows() -> "Iterable[Workflow]":  # type: ignore[empty-body]
    """Returns workflows to offer by name."""


@pytest.hookspec(firstresult=True)
def pytest_agentloop_model(settings: "Settings") -> "Replier | None":
    """Returns a model to use in place of the configured back end."""


@pytest.hookspec
def pytest_agentloop_event(event: Mapping[str, Any]) -> None:
    """Receives each event of the journal once it is on disk."""
