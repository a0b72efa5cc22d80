"""Keeps the files of `results/<run-id>/` in step with the journal."""

import contextlib
import dataclasses
import json
import time
from pathlib import Path

import tomli_w

from ..events import Ended, Event, Opened
from ..project import files
from . import html, junit, markdown
from .summary import summarise

SUMMARY = "summary.json"


class Folder:
    def __init__(self, path: Path, events: list[Event], junit_file: Path | None) -> None:
        self._path, self._events, self._junit_file = path, events, junit_file
        self._due = 0.0

    def hear(self, event: Event) -> None:
        # These are views: if the disk is full, the journal's own failure says so.
        with contextlib.suppress(OSError):
            if isinstance(event, Opened):
                self._write("config.toml", tomli_w.dumps({"tool": {"agentloop": event.settings}}))
                if self._junit_file:  # Should this process be killed, an earlier job's file must not stand for it.
                    junit.write(self._junit_file, summarise(self._events), None)
                self._progress()
            elif isinstance(event, Ended):
                self._reports(event)
                self._progress()
            elif event.handoff:
                self._write(event.handoff.name, event.handoff.text)
            elif event.line and time.monotonic() > self._due:
                self._progress()

    def _progress(self) -> None:
        began, summary = time.monotonic(), summarise(self._events)
        self._write("progress.md", markdown.progress(summary))
        self._write(SUMMARY, json.dumps(dataclasses.asdict(summary), indent=1))
        # A long journal is summed up less often.
        self._due = time.monotonic() + max(0.3, 30 * (time.monotonic() - began))

    def _reports(self, ended: Ended) -> None:
        summary = summarise(self._events)
        for event in self._events:
            if event.handoff and not (self._path / event.handoff.name).exists():
                self.hear(event)
        self._write("change.patch", ended.patch)
        self._write("report.md", markdown.report(summary, self._events))
        self._write("report.html", html.page(summary, self._events, ended.patch))
        junit.write(self._path / "junit.xml", summary, ended.session)
        if self._junit_file:
            junit.amend(self._junit_file, summary, ended.session)

    def _write(self, name: str, text: str) -> None:
        errors = "surrogateescape" if name.endswith(".patch") else "backslashreplace"
        files.replace(self._path / name, files.File(text.encode(errors=errors)), sync=False)
