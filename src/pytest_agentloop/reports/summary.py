"""Where a run stands, folded from its events."""

from dataclasses import dataclass, field
from typing import Any

from ..agents.budget import Total
from ..events import Delivered, Ended, Event, Resumed, Session, Started, Step
from ..kernel.journal import of_kind
from ..text import headline

_SHOWN_STEPS = 200


@dataclass
class Summary:
    run_id: str
    workflow: str
    status: str = "running"
    reason: str = ""
    exit_code: int | None = None
    attempts: int = 0
    commit: str | None = None
    branch: str | None = None
    cost_usd: float | None = 0.0
    requests: int = 0
    requests_to_green: int | None = None  # In a row, up to the first round that passed.
    tokens: int = 0
    started: float = 0
    seconds: float = 0
    subject: str = ""
    files: list[str] = field(default_factory=list)
    gate: dict[str, str] | None = None
    folder: str | None = None
    next: str = ""
    steps: list[dict[str, Any]] = field(default_factory=list)

    @property
    def cost(self) -> str:
        return dollars(self.cost_usd)

    @property
    def is_set_aside(self) -> bool:
        return self.branch == f"agentloop/{self.run_id}"

    def interrupted(self) -> None:
        """For a run that is recorded as running, though no process holds it."""
        self.status, self.exit_code, self.reason = "interrupted", 2, "Its process ended without warning."
        self.next = f"agentloop resume {self.run_id}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.2f}" if cost >= 0.1 else f"${cost:.3f}"


def asked(events: list[Event]) -> list[str]:
    """The texts among the run's arguments."""
    arguments = of_kind(Started, events[:1])[0].request["args"]
    texts = {name: value for name, value in arguments.items() if value and not isinstance(value, bool)}
    return [value if name == "spec" else f"{name}: {value}" for name, value in texts.items()]


def summarise(events: list[Event]) -> Summary:
    first, total = of_kind(Started, events[:1])[0], Total.of(events)
    summary = Summary(
        first.run_id, first.request["workflow"], started=first.time, subject=headline(" ".join(asked(events)))
    )
    summary.cost_usd, summary.requests, summary.tokens = total.cost, total.requests, total.tokens
    previous, suggested = first.time, ""
    for event in events:
        if not isinstance(event, Resumed):
            summary.seconds += event.time - previous
        previous = event.time
        _note(summary, event)
        if isinstance(event, Step):
            suggested = event.next or suggested
    summary.seconds, summary.steps = round(summary.seconds, 2), summary.steps[-_SHOWN_STEPS:]
    summary.next = _next(summary, suggested)
    return summary


def _note(summary: Summary, event: Event) -> None:
    if isinstance(event, Resumed):
        summary.status, summary.reason, summary.exit_code, summary.gate, summary.folder = (
            "running",
            "",
            None,
            None,
            None,
        )
    elif isinstance(event, Ended):
        summary.status, summary.reason, summary.exit_code = event.status, event.reason, event.code
        summary.files, summary.folder, summary.next = event.files, event.folder or None, event.next
        summary.gate = {"question": event.gate.question, "detail": event.gate.detail} if event.gate else None
    elif isinstance(event, Delivered) and event.commit:
        summary.commit, summary.branch = event.commit, event.branch or None
    summary.attempts = max(summary.attempts, event.attempt)
    summary.requests_to_green = summary.requests_to_green or event.requests_to_green or None
    if event.line:
        name = event.name if isinstance(event, Step) else type(event).__name__.lower()
        summary.steps.append({"name": name, "outcome": event.line, "at": round(summary.seconds, 1)})


def _next(summary: Summary, suggested: str) -> str:
    if summary.status == "running":
        return f"agentloop watch {summary.run_id}"
    if summary.status != "passed":
        return summary.next or (f"agentloop approve {summary.run_id}" if summary.gate else "")
    if summary.is_set_aside:
        return f"git merge {summary.branch}"
    if summary.commit:
        return suggested or f"git show {summary.commit[:10]}"
    return suggested or ("git status" if summary.reason else "")


def last_session(events: list[Event]) -> Session | None:
    """The last run of the user's own command, if the run has ended on the code that it tested."""
    return events[-1].session if isinstance(events[-1], Ended) else None
