"""Why a run's verdict can be believed: the facts that every report shares."""

import dataclasses

from ..events import Ended, Event, Fact, Told


def facts(events: list[Event]) -> list[Fact]:
    """The latest of each label that holds for the change as it stands."""
    last = events[-1]
    trees = [fact.tree for event in events for fact in event.facts if fact.tree]
    head = last.head if isinstance(last, Ended) else "".join(trees[-1:])
    found: dict[str, Fact] = {}
    refused: dict[str, str] = {}
    for event in events:
        if isinstance(event, Told):
            found.clear()
        found |= {fact.label: fact for fact in event.facts if fact.tree in ("", head)}
        refused |= event.refused
    written = last.files if isinstance(last, Ended) else []
    if never := [why for path, why in refused.items() if path not in written]:
        found["not written"] = Fact("not written", "\n".join(never[:5]))
    if isinstance(last, Ended) and last.status == "passed":
        asked = (fact for fact in found.values() if fact.state == "needs approval")
        found |= {fact.label: dataclasses.replace(fact, state="approved") for fact in asked}
    return [fact for fact in found.values() if fact.text]


def worded(fact: Fact) -> str:
    return f"{fact.state}: {fact.text}" if fact.state else fact.text
