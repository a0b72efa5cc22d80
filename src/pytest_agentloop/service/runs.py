"""Looking at runs and signalling them, from any process. Imports nothing heavy."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from .. import folders
from ..errors import UsageError
from ..events import Event
from ..folders import JOURNAL
from ..kernel import journal
from ..reports.summary import Summary, summarise
from . import format1

LOCK, CONTROL, TOLD = ".lock", ".control", ".told"


def events(folder: Path) -> list[Event]:
    records, _ = journal.records(folder / JOURNAL)
    if not records or records[0]["kind"] != "started":
        raise UsageError(f"{folder / JOURNAL} does not begin with the start of a run. Delete its folder.")
    return format1.events(records) if records[0]["format"] == 1 else [journal.parse(record) for record in records]


def is_live(folder: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True


def status(folder: Path) -> Summary:
    if (summary := _stored(folder)) and summary.status != "running":
        return summary
    live = is_live(folder)  # Asked first: a run that ends in between has then written its end.
    summary = summarise(events(folder))
    if summary.status == "running" and not live:
        summary.interrupted()
    return summary


def every(start: Path) -> list[Summary]:
    """Without their steps. A damaged run is listed as failed, so that it hides no other."""
    found = []
    for folder in folders.runs(start):
        try:
            found.append(status(folder))
        except UsageError as error:
            found.append(Summary(folder.name, "?", "failed", str(error), subject="its journal cannot be read"))
        found[-1].steps = []
    return found


def _stored(folder: Path) -> Summary | None:
    """`summary.json`, if the journal has not moved on since."""
    try:
        file = folder / "summary.json"
        fresh = file.stat().st_mtime_ns >= (folder / JOURNAL).stat().st_mtime_ns
        return Summary(**json.loads(file.read_bytes())) if fresh else None
    except (OSError, ValueError, TypeError):
        return None


def signal(folder: Path, verb: Literal["pause", "cancel"]) -> None:
    (folder / CONTROL).write_text(verb)


def pause(folder: Path) -> Summary:
    """Asks the run to stop once its current step is done."""
    if (summary := status(folder)).status != "running":
        raise UsageError(f"Run {summary.run_id} is {summary.status}, so there is nothing to pause.")
    signal(folder, "pause")
    return summary


def post(folder: Path, addition: str) -> None:
    """Leaves an addition to the spec for the run's process, now or when it is resumed."""
    draft = folder / f"{TOLD}-{time.time_ns()}.tmp"
    draft.write_text(addition, "utf-8")
    draft.replace(draft.with_suffix(""))


def untold(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{TOLD}-*[0-9]"))


def follow(folder: Path) -> Iterator[Event | None]:
    """All events, until the run's process has gone. None marks a moment of waiting."""
    seen, size = 0, -1
    while True:
        live, grown = is_live(folder), (folder / JOURNAL).stat().st_size
        if grown != size:
            began, news, size = time.monotonic(), events(folder)[seen:], grown
            pause = 0.1 + 5 * (time.monotonic() - began)  # A long journal is read less often.
            seen += len(news)
            yield from news
        if not live:
            return
        yield None
        time.sleep(pause)
