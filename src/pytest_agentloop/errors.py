"""The ways in which a run ends early. Red tests and refused edits are values, not errors."""

from typing import Literal

from .events import Gate

# Commands that lead on from a stop. `{run}` stands for the run's id.
RESUME = "agentloop resume {run}"
TELL = "agentloop tell '<what to do differently>' {run}"


class UsageError(Exception):
    """Misuse (exit 4). The message says what to do next."""


class Failed(Exception):
    """The work was not achieved (exit 1). The message is the run's reason, and `then` the command that can help."""

    def __init__(self, reason: str = "", *, then: str = RESUME) -> None:
        super().__init__(reason)
        self.then = then


class Rejected(Failed):
    """A person answered a gate with no."""


class GaveUp(Failed):
    """An agent said that its task cannot be done."""


class Stopped(BaseException):
    """The run ends for now (exit 2). Not an `Exception`, so that a workflow's own handlers let it through."""

    def __init__(
        self, status: Literal["waiting", "paused", "interrupted", "cancelled"], reason: str, gate: Gate | None = None
    ) -> None:
        super().__init__(reason)
        self.status, self.reason, self.gate = status, reason, gate

    def __reduce__(self) -> tuple[object, ...]:
        return Stopped, (self.status, self.reason, self.gate)
