"""Where a run stands, folded from its events."""

from dataclasses import dataclass, field
from typing import Any

from ..agents.budget import Total
from ..kernel.journal import Event
from ..text import headline

EXIT_CODES = {"passed": 0, "failed": 1}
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
    cost_usd: float | None = 0.0
    requests: int = 0
    tokens: int = 0
    started: float = 0
    seconds: float = 0
    subject: str = ""
    files: list[str] = field(default_factory=list)
    gate: dict[str, str] | None = None
    next: str = ""
    steps: list[dict[str, Any]] = field(default_factory=list)

    @property
    def cost(self) -> str:
        if self.cost_usd is None:
            return "cost unknown"
        return f"${self.cost_usd:.2f}" if self.cost_usd >= 0.1 else f"${self.cost_usd:.3f}"

    def interrupted(self) -> None:
        """For a run that is recorded as running, though no process holds it."""
        self.status, self.exit_code, self.reason = "interrupted", 2, "Its process ended without warning."
        self.next = f"agentloop resume {self.run_id}"


def summarise(events: list[Event]) -> Summary:
    first, total = events[0], Total.of(events)
    request = first["request"]
    summary = Summary(first["run_id"], request["workflow"], started=first["time"])
    summary.subject = headline(" ".join(str(value) for value in request["args"].values() if isinstance(value, str)))
    summary.cost_usd, summary.requests, summary.tokens = total.cost, total.requests, total.tokens
    previous, suggested = first["time"], ""
    for event in events:
        kind = event["kind"]
        summary.seconds += (event["time"] - previous) * (kind != "resumed")
        previous = event["time"]
        if kind == "resumed":
            summary.status, summary.reason, summary.exit_code, summary.gate = "running", "", None, None
        elif kind == "ended":
            summary.status, summary.reason, summary.exit_code = event["status"], event["reason"], event["code"]
            summary.gate, summary.files = event["gate"], event["files"]
        elif kind == "settled":
            summary.commit = event["commit"]
        elif kind == "step" and event["name"] == "attempt":
            summary.attempts = event["result"]["number"]
        elif kind == "step" and event["name"] == "note":
            suggested = event["result"]["evidence"].get("next", suggested)
        if event.get("line"):
            summary.steps.append(
                {"name": event.get("name", kind), "outcome": event["line"], "at": round(summary.seconds, 1)}
            )
    summary.seconds, summary.steps = round(summary.seconds, 2), summary.steps[-_SHOWN_STEPS:]
    summary.next = _next(summary, suggested)
    return summary


def _next(summary: Summary, suggested: str) -> str:
    if summary.status == "passed":
        usual = f"git show {summary.commit[:10]}" if summary.commit else "git status" if summary.files else ""
        return suggested or usual
    verb = {"running": "watch", "waiting": "approve", "cancelled": ""}.get(summary.status, "resume")
    return verb and f"agentloop {verb} {summary.run_id}"


def last_session(events: list[Event]) -> Event | None:
    """The last run of the user's own command, if the run has ended on the code that it tested."""
    ended = next((event for event in reversed(events) if event["kind"] == "ended"), None)
    if not ended or ended["status"] not in EXIT_CODES:
        return None
    return ended["session"] or latest_session(events, ended["change"])


def latest_session(events: list[Event], change: str | None) -> Event | None:
    runs = (event["result"]["session"] for event in reversed(events) if event.get("name") == "final run")
    return next((session for session in runs if session and change in (None, session["change"])), None)
