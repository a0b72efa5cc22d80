"""The display of a run: a header, a line for each step, signs of life, and a summary."""

import contextlib
import os
import shutil
import textwrap
import threading
import time
from pathlib import Path
from typing import TextIO

from ..agents.budget import Total
from ..kernel.journal import Event
from ..text import count, cut, listed
from . import safe
from .evidence import Evidence
from .summary import Summary, last_session, summarise

_LOG_PULSE = 15
_COLOURS = {"passed": "32;1", "failed": "31;1", "dim": "2"}


def wants_colour(stream: TextIO, choice: str = "auto") -> bool:
    if choice != "auto":
        return choice == "yes"
    return not os.getenv("NO_COLOR") and bool(
        os.getenv("FORCE_COLOR") or (stream.isatty() and os.getenv("TERM") != "dumb")
    )


class Terminal:
    """Verbosity below 0 gives the outcome, 1 adds tool calls, and 2 adds patches and feedback."""

    def __init__(self, stream: TextIO, verbosity: int = 0, colour: str = "auto") -> None:
        self._stream, self._verbosity = stream, verbosity
        self.colour = wants_colour(stream, colour)
        self._lock = threading.RLock()
        self._total, self._began = Total(), time.time()
        self._doing: dict[int, tuple[str, float]] = {}
        self._spoke, self._pulse_shown = time.monotonic(), False

    def recall(self, events: list[Event]) -> None:
        self._total = Total.of(events)

    def hear(self, event: Event) -> None:
        kind = event["kind"]
        self._total.hear(event)
        if kind == "doing":
            with self._lock:
                since = self._doing.pop(event["branch"], ("", time.monotonic()))[1]
                self._doing |= {event["branch"]: (event["what"], since)} if event["what"] else {}
        elif self._verbosity < 0:
            return
        elif kind in ("started", "resumed"):
            self._began = event["time"]
            for line in event["header"]:
                self.say(line, "dim")
        elif event.get("line"):
            self.say(event["line"], stamp=event["time"])
        if self._verbosity >= 1 and event.get("name") == "tools":
            self.say(textwrap.indent("\n".join(event["result"]["calls"]), " " * 19), "dim")
        if self._verbosity >= 2 and event.get("name") == "handoff":
            self.say(
                f"{event['result']['name']}:\n{textwrap.indent(cut(event['result']['text'], 20_000), '  | ')}", "dim"
            )

    def pulse(self) -> None:
        """On a terminal, one line that is redrawn. In a log, a line now and then."""
        with self._lock:
            if not self._doing or self._verbosity < 0:
                return
            now = time.monotonic()
            text = listed((f"{what} {now - since:.0f}s" for what, since in self._doing.values()), 3)
            if self._stream.isatty():
                width = shutil.get_terminal_size().columns - 1
                self._write(
                    f"\r\x1b[K{self._paint(safe.for_terminal(f'{self._stamp(time.time())}{text}')[:width], 'dim')}"
                )
                self._pulse_shown = True
            elif now - self._spoke > _LOG_PULSE:
                self.say(f"still working: {text}", stamp=time.time())

    def say(self, text: str, style: str = "", *, stamp: float | None = None, colour: bool = False) -> None:
        prefix = "" if stamp is None else self._paint(self._stamp(stamp), "dim")
        with self._lock:
            clear, self._pulse_shown, self._spoke = "\r\x1b[K" * self._pulse_shown, False, time.monotonic()
            self._write(f"{clear}{prefix}{self._paint(safe.for_terminal(text, colour=colour), style)}\n")

    def conclude(self, events: list[Event], folder: Path) -> None:
        self._doing.clear()
        if session := last_session(events):
            self.say("\n" * (self._verbosity >= 0) + session["output"].rstrip(), colour=self.colour)
        self.show(summarise(events), folder, Evidence(events).facts())

    def show(self, summary: Summary, folder: Path, facts: list[tuple[str, str]]) -> None:
        figures = [count(summary.attempts, "attempt")] * bool(summary.attempts)
        figures += [f"{summary.seconds:.1f}s", count(summary.requests, "request"), summary.cost]
        self.say(f"\nagentloop: {summary.status.upper()} ({', '.join(figures)})", summary.status)
        if summary.reason:
            self.say(textwrap.indent(cut(summary.reason, 4000), "  "))
        if summary.gate and summary.gate["detail"]:
            self.say(textwrap.indent(cut(summary.gate["detail"], 20_000), "  | ", lambda line: True))
        rows = [*facts, ("files", listed(summary.files, 10))] if self._verbosity >= 0 else []
        rows += [("commit", (summary.commit or "")[:10]), ("results", os.path.relpath(folder))]
        rows += [("or", f"agentloop reject {summary.run_id}")] * bool(summary.gate)
        for label, text in [*rows, ("next", summary.next)]:
            if text:
                self.say(f"  {'to refuse' if label == 'or' else label:<12} {text}")

    def ask(self, question: str, detail: str) -> bool | None:
        """None leaves the run waiting."""
        self.say(f"{cut(detail, 50_000)}\n{question} [y]es, [n]o, or Enter to decide later")
        with contextlib.suppress(EOFError):
            return {"y": True, "yes": True, "n": False, "no": False}.get(input().strip().lower())
        return None

    def _stamp(self, at: float) -> str:
        cost = "?" if self._total.cost is None else f"${self._total.cost:.3f}"
        return f"{max(at - self._began, 0):6.1f}s {cost:>7}  "

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{_COLOURS.get(style, '33;1')}m{text}\x1b[0m" if style and self.colour else text

    def _write(self, text: str) -> None:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        with contextlib.suppress(OSError):  # A closed pipe must not end the run.
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
