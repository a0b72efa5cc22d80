"""The ways in which a run ends early. Red tests and refused edits are values, not errors."""

from typing import Any, Literal


class UsageError(Exception):
    """Misuse (exit 4). The message says what to do next."""


class Failed(Exception):
    """The work was not achieved (exit 1). The message is the run's reason."""


class Rejected(Failed):
    """A person answered a gate with no."""


class Stopped(BaseException):
    """The run ends for now (exit 2). Not an `Exception`, so that a workflow's own handlers let it through."""

    def __init__(
        self,
        status: Literal["waiting", "paused", "interrupted", "cancelled"],
        reason: str,
        gate: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(reason)
        self.status, self.reason, self.gate = status, reason, gate
