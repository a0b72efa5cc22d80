"""Reads a journal of format 1 as events of today's format."""

from typing import Any

from ..events import Delivered, Ended, Event, Handoff, Notice, Resumed, Session, Shown, Spent, Started, Step
from ..kernel import values
from ..kernel.journal import FORMAT, Record


def events(records: list[Record]) -> list[Event]:
    """Its steps keep their keys, which no workflow arrives at any more. What a resume can use again is `carried`."""
    converted = (_event(record, records, index) for index, record in enumerate(records))
    first, *rest = filter(None, converted)
    assert isinstance(first, Started)
    first.carried.update(_carried(records))
    return [first, *rest]


def _event(record: Record, records: list[Record], index: int) -> Event | None:
    time = record["time"]
    match record["kind"]:
        case "started":
            return values.load(Started, {**record, "format": FORMAT})
        case "resumed":
            return values.load(Resumed, {**record, "run_id": records[0]["run_id"], "retest": False})
        case "notice":
            return Notice(time=time, line=record["line"], spent=_spent(record))
        case "settled":
            return Delivered(time=time, head="", commit=record["commit"])
        case "step":
            shown = vars(_shown(record))
            return Step(time=time, key=record["key"], name=record["name"], result=record["result"], **shown)
        case "ended":
            earlier = records[:index]
            way_on = (
                ""
                if record["gate"] or record["status"] in ("passed", "cancelled")
                else f"agentloop resume {records[0]['run_id']}"
            )
            fields = {name: record[name] for name in ("time", "status", "code", "reason", "gate", "files", "patch")}
            return values.load(
                Ended, {**fields, "session": _session(record, earlier), "written": _written(earlier), "next": way_on}
            )
    return None


def _shown(step: Record) -> Shown:
    line, result = step.get("line", ""), step["result"]
    match step["name"]:
        case "ask" | "external":
            return Shown(line=line, spent=_spent(result))
        case "tools":
            return Shown(line=line, calls=result["calls"])
        case "handoff":
            return Shown(handoff=Handoff(**result))
        case "attempt":
            return Shown(attempt=result["number"])
        case "note":
            return Shown(line=line, next=result["evidence"].get("next", ""))
    return Shown(line=line)


def _spent(holder: Record) -> Spent | None:
    return values.load(Spent, holder["spent"]) if holder.get("spent") else None


def _results(records: list[Record], name: str) -> list[Any]:
    return [record["result"] for record in records if record["kind"] == "step" and record["name"] == name]


def _session(ended: Record, earlier: list[Record]) -> Session | None:
    sessions = [result["session"] for result in _results(earlier, "final run") if result["session"]]
    session = ended["session"] or (sessions[-1] if sessions and ended["status"] == "passed" else None)
    return values.load(Session, session) if session else None


def _written(earlier: list[Record]) -> list[str]:
    inherited = [test for result in _results(earlier, "inherit") for test in result["tests"]]
    return inherited + [
        test for result in _results(earlier, "final run")[-1:] for test in result["evidence"].get("written", [])
    ]


def _carried(records: list[Record]) -> dict[str, list[Any]]:
    """Replies, the results of the workflow's own steps, and approvals."""
    carried: dict[str, list[Any]] = {}
    for step in (record for record in records if record["kind"] == "step"):
        name, result = step["name"], step["result"]
        if name == "ask":
            # Thinking is bound to the prompts of the old release.
            content = [block for block in result["reply"] if "thinking" not in block["type"]]
            carried.setdefault(f"reply:{result['spent']['agent']}", []).append(content)
        elif name.startswith("step:"):
            carried.setdefault(name, []).append(result)
        elif name == "gate" and result:
            carried.setdefault(f"gate:{step['line'].removeprefix('approved: ')}", []).append(True)
    return carried
