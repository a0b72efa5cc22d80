"""The append-only record of a run: one JSON event a line, synced as it is written."""

import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import Stopped, UsageError

FORMAT = 1

Event = dict[str, Any]
Listener = Callable[[Event], None]


def read(path: Path, offset: int = 0) -> tuple[list[Event], int]:
    """The whole events from `offset` on, and where they end. A torn last line is left out."""
    events: list[Event] = []
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                break
            try:
                event = json.loads(line)
                first = event["kind"] == "started"
            except (ValueError, KeyError, TypeError):
                raise UsageError(f"{path} is damaged at line {len(events) + 1}, so this run cannot be used.") from None
            if first and event.get("format") != FORMAT:
                raise UsageError(f"{path} has format {event.get('format')}. Upgrade pytest-agentloop to open it.")
            events.append(event)
            offset += len(line)
    return events, offset


class Journal:
    """The one writer of a journal. The caller holds the run's lock."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._lock = threading.RLock()
        self.listeners: list[Listener] = []
        try:
            self.events, self._size = read(path)
        except UsageError:
            self._file.close()
            raise

    def append(self, kind: str, **data: Any) -> Event:
        """Returns the event as a later reader will see it, so that live and replayed values agree."""
        line = json.dumps({"kind": kind, "time": round(time.time(), 3), **data}, separators=(",", ":")).encode() + b"\n"
        with self._lock:
            if self._file.closed:
                raise Stopped("interrupted", "The run has ended.")
            self._file.truncate(self._size)  # A crash or a full disk may have left half a line.
            rest = memoryview(line)
            while rest:
                rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
            self._size += len(line)
            event: Event = json.loads(line)
            self.events.append(event)
            self._tell(event)
        return event

    def announce(self, kind: str, **data: Any) -> None:
        """Tells the listeners of something too fleeting to record."""
        with self._lock:
            if not self._file.closed:
                self._tell({"kind": kind, "time": time.time(), **data})

    def _tell(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def close(self) -> None:
        with self._lock:
            self._file.close()
