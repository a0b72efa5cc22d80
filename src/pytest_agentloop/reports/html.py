"""`report.html`: one page that needs nothing else."""

from importlib.resources import files

from ..agents.budget import Total, spent_in
from ..kernel.journal import Event
from ..text import cut, printable
from .evidence import Evidence
from .summary import Summary, last_session

_MOST_ENTRIES = 1000


def page(summary: Summary, events: list[Event], patch: str) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, finalize=lambda value: printable(value) if type(value) is str else value
    )
    template = environment.from_string((files(__package__) / "report.html.jinja").read_text("utf-8"))
    by_agent: dict[str, list[Event]] = {}
    for event in events:
        if spent := spent_in(event):
            by_agent.setdefault(spent["agent"], []).append(event)
    timeline = [entry for event in events if (entry := _entry(event, events[0]["time"]))]
    return template.render(
        summary=summary,
        asked={name: cut(str(value), 50_000) for name, value in events[0]["request"]["args"].items() if value},
        evidence=Evidence(events),
        session=last_session(events),
        patch=cut(patch, 300_000),
        timeline=timeline[-_MOST_ENTRIES:],
        costs={agent: Total.of(own) for agent, own in by_agent.items()},
    )


def _entry(event: Event, start: float) -> dict[str, object] | None:
    at, name, result = f"{event['time'] - start:.1f}s", event.get("name"), event.get("result")
    if name == "handoff" and result and not result["name"].startswith("planner-to-tester"):
        return {
            "at": at,
            "line": result["name"],
            "text": cut(result["text"], 50_000),
            "diff": result["name"].endswith(".patch"),
        }
    if name == "attempt" and result:
        return {"at": at, "line": f"Attempt {result['number']}", "mark": "failed" if result["feedback"] else "passed"}
    return {"at": at, "line": event["line"]} if event.get("line") else None
