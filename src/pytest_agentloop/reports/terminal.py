"""The display of a run: a header, a line for each step, signs of life, and a summary."""

import contextlib
import os
import shlex
import shutil
import sysconfig
import textwrap
import threading
import time
from pathlib import Path
from typing import TextIO

from ..agents.budget import Total
from ..events import Doing, Event, Fact, Opened
from ..text import count, cut, listed
from . import evidence, safe
from .summary import Summary, last_session, summarise

_LOG_PULSE = 15
_COLOURS = {"passed": "32;1", "failed": "31;1", "dim": "2"}
_MARGIN = " " * 19
_CLEAR_LINE = "\r\x1b[K"


def wants_colour(stream: TextIO, choice: str = "auto") -> bool:
    if choice != "auto":
        return choice == "yes"
    can_show_it = stream.isatty() and os.getenv("TERM") != "dumb"
    return not os.getenv("NO_COLOR") and bool(os.getenv("FORCE_COLOR") or can_show_it)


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
        self._total.hear(event)
        if isinstance(event, Doing):
            self._note(event)
        elif self._verbosity < 0:
            return
        elif isinstance(event, Opened):
            self._began = event.time
            self.say("\n".join(event.header), "dim")
        elif event.line:
            self.say(event.line, stamp=event.time)
        if event.text:
            self.say(textwrap.indent(cut(event.text, 3000), _MARGIN), "dim")
        if self._verbosity >= 1 and event.calls:
            self.say(textwrap.indent("\n".join(event.calls), _MARGIN), "dim")
        if self._verbosity >= 2 and event.handoff:
            self.say(f"{event.handoff.name}:\n{textwrap.indent(cut(event.handoff.text, 20_000), '  | ')}", "dim")

    def _note(self, doing: Doing) -> None:
        with self._lock:
            _, since = self._doing.pop(doing.thread, ("", time.monotonic()))
            if doing.what:
                self._doing[doing.thread] = (doing.what, since)

    def pulse(self) -> None:
        """On a terminal, one line that is redrawn. In a log, a line now and then."""
        with self._lock:
            if not self._doing or self._verbosity < 0:
                return
            now = time.monotonic()
            text = listed((f"{what} {now - since:.0f}s" for what, since in self._doing.values()), 3)
            if self._stream.isatty():
                line = safe.for_terminal(self._stamp(time.time()) + text)[: shutil.get_terminal_size().columns - 1]
                self._write(_CLEAR_LINE + self._paint(line, "dim"))
                self._pulse_shown = True
            elif now - self._spoke > _LOG_PULSE:
                self.say(f"still working: {text}", stamp=time.time())

    def say(self, text: str, style: str = "", *, stamp: float | None = None, colour: bool = False) -> None:
        prefix = "" if stamp is None else self._paint(self._stamp(stamp), "dim")
        with self._lock:
            clear = _CLEAR_LINE if self._pulse_shown else ""
            self._pulse_shown, self._spoke = False, time.monotonic()
            self._write(f"{clear}{prefix}{self._paint(safe.for_terminal(text, colour=colour), style)}\n")

    def conclude(self, events: list[Event], folder: Path) -> None:
        self._doing.clear()
        if session := last_session(events):
            if self._verbosity >= 0:
                self.say("")
            self.say(session.output.rstrip(), colour=self.colour)
        self.show(summarise(events), folder, evidence.facts(events))

    def show(self, summary: Summary, folder: Path, facts: list[Fact]) -> None:
        figures = [count(summary.attempts, "attempt")] if summary.attempts else []
        figures.append(f"{summary.seconds:.1f}s")
        if summary.requests:
            figures += [count(summary.requests, "request"), summary.cost]
        self.say(f"\nagentloop: {summary.status.upper()} ({', '.join(figures)})", summary.status)
        if summary.reason:
            self.say(textwrap.indent(cut(summary.reason, 4000), "  "))
        if summary.gate and summary.gate["detail"]:
            self.say(textwrap.indent(cut(summary.gate["detail"], 20_000), "  | ", lambda line: True))
        rows = [(fact.label, evidence.worded(fact)) for fact in facts] + [("files", listed(summary.files, 10))]
        rows = [row for row in (*(rows if self._verbosity >= 0 else ()), *_whereabouts(summary, folder)) if row[1]]
        width = max(len(label) for label, _ in rows)
        for label, text in rows:
            self.say(f"  {label:<{width}}  " + cut(text, 2000).replace("\n", "\n" + " " * (width + 4)))

    def ask(self, question: str) -> bool | None:
        """None leaves the run waiting."""
        self.say(f"{question} [y]es, [n]o, or Enter to decide later")
        with contextlib.suppress(EOFError, KeyboardInterrupt):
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


def _whereabouts(summary: Summary, folder: Path) -> list[tuple[str, str]]:
    rows = [("to edit", summary.folder or "")]
    if summary.commit:
        commit = summary.commit[:10]
        undo = f"git branch -D {summary.branch}" if summary.is_set_aside else f"git revert {commit}"
        rows += [("commit", f"{commit} on {summary.branch}" if summary.branch else commit), ("to undo", undo)]
    if summary.gate:
        rows.append(("to refuse", f"agentloop reject {summary.run_id}"))
    rows += [("results", os.path.relpath(folder)), ("next", summary.next)]
    return [(label, _launcher() + text if text.startswith("agentloop ") else text) for label, text in rows]


def _launcher() -> str:
    """What the user's shell needs in front of our command, where the environment is not activated."""
    if "UV_RUN_RECURSION_DEPTH" in os.environ:
        return "uv run "
    if "VIRTUAL_ENV" in os.environ and "VIRTUAL_ENV_PROMPT" not in os.environ and os.path.exists("poetry.lock"):
        return "poetry run "
    return "" if shutil.which("agentloop") else shlex.quote(sysconfig.get_path("scripts")) + os.sep
