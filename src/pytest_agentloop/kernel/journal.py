"""The append-only record of a run: one JSON event a line, synced as it is written."""

import dataclasses
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ..errors import Stopped, UsageError
from ..events import RECORDED, Event, Shown
from . import values

FORMAT = 2

E = TypeVar("E", bound=Event)
Record = dict[str, Any]
Listener = Callable[[Event], None]

_KINDS = {kind.__name__.lower(): kind for kind in RECORDED}
_OPTIONAL = {field.name for field in dataclasses.fields(Shown)} - {"line"}


def record_of(event: Event) -> Record:
    fields = {name: value for name, value in values.dump(event).items() if value or name not in _OPTIONAL}
    return {"kind": type(event).__name__.lower(), **fields}


def line_of(event: Event) -> bytes:
    return json.dumps(record_of(event), separators=(",", ":")).encode() + b"\n"


def records(path: Path, offset: int = 0) -> tuple[list[Record], int]:
    """The whole lines from `offset` on, and where they end. A torn last line is left out."""
    found: list[Record] = []
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                break
            try:
                record = json.loads(line)
                written_in = record["format"] if record["kind"] == "started" else FORMAT
                too_new = written_in > FORMAT
            except (ValueError, KeyError, TypeError):
                raise UsageError(f"{path} is damaged at line {len(found) + 1}, so this run cannot be used.") from None
            if too_new:
                raise UsageError(f"{path} has format {written_in}. Upgrade pytest-agentloop to open it.")
            found.append(record)
            offset += len(line)
    return found, offset


def parse(record: Record) -> Event:
    try:
        return values.load(_KINDS[record["kind"]], record)
    except (KeyError, ValueError):
        raise UsageError(f"The run's journal has a damaged {record['kind']!r} event, so it cannot be used.") from None


def of_kind(kind: type[E], events: list[Event]) -> list[E]:
    return [event for event in events if isinstance(event, kind)]


class Journal:
    """The one writer of a journal. The caller holds the run's lock."""

    def __init__(self, path: Path) -> None:
        path.touch()
        found, self._size = records(path)
        self.events = [parse(record) for record in found]
        self.listeners: list[Listener] = []
        self._file = path.open("ab", buffering=0)
        self._lock = threading.RLock()

    def append(self, event: E) -> E:
        """Returns the event as a later reader will see it, so that live and replayed values agree."""
        line = line_of(dataclasses.replace(event, time=round(time.time(), 3)))
        stored = values.load(type(event), json.loads(line))
        with self._lock:
            if self._file.closed:
                raise Stopped("interrupted", "The run has ended.")
            self._file.truncate(self._size)  # A crash or a full disk may have left half a line.
            rest = memoryview(line)
            while rest:
                rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
            self._size += len(line)
            self.events.append(stored)
            self.announce(stored)
        return stored

    def announce(self, event: Event) -> None:
        """Tells the listeners, and records nothing."""
        with self._lock:
            if not self._file.closed:
                for listener in self.listeners:
                    listener(event)

    def close(self) -> None:
        with self._lock:
            self._file.close()
