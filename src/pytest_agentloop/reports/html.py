"""`report.html`: one page that needs nothing else."""

import functools
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

from ..agents.budget import Total
from ..events import Event, Told
from ..kernel.journal import of_kind
from ..text import cut, printable
from . import evidence
from .summary import Summary, asked, last_session

if TYPE_CHECKING:
    import jinja2

_MOST_ENTRIES = 1000


@dataclass(frozen=True)
class _Entry:
    at: str
    line: str
    text: str = ""
    is_diff: bool = False


@functools.cache
def template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, finalize=lambda value: printable(value) if type(value) is str else value
    )
    return environment.from_string((files(__package__) / "report.html.jinja").read_text("utf-8"))


def page(summary: Summary, events: list[Event], patch: str) -> str:
    costs: dict[str, Total] = {}
    for event in events:
        if event.spent:
            costs.setdefault(event.spent.agent, Total()).hear(event)
    timeline = [entry for event in events if (entry := _entry(event, events[0].time))]
    return template().render(
        summary=summary,
        asked=[cut(text, 50_000) for text in (*asked(events), *(told.addition for told in of_kind(Told, events)))],
        facts=evidence.facts(events),
        session=last_session(events),
        patch=cut(patch, 300_000),
        timeline=timeline[-_MOST_ENTRIES:],
        costs=costs,
    )


def _entry(event: Event, start: float) -> _Entry | None:
    at = f"{event.time - start:.1f}s"
    if event.handoff and not event.handoff.name.startswith("planner-to-"):
        return _Entry(at, event.handoff.name, cut(event.handoff.text, 50_000), event.handoff.name.endswith(".patch"))
    if event.attempt:
        return _Entry(at, f"End of attempt {event.attempt}")
    return _Entry(at, event.line, cut(event.text, 50_000)) if event.line else None
