"""On GitHub Actions: the step summary, and annotations for the final failures."""

import contextlib
import os
from pathlib import Path
from typing import TextIO

from ..events import Event
from ..text import cut, printable
from . import markdown
from .summary import last_session, summarise

_SUMMARY_BYTES = 1 << 20
_ANNOTATIONS = 10  # GitHub shows no more errors than this for a step.


def publish(events: list[Event], stream: TextIO) -> None:
    if os.getenv("GITHUB_ACTIONS") != "true":
        return
    summary, session = summarise(events), last_session(events)
    if target := os.getenv("GITHUB_STEP_SUMMARY"):
        with contextlib.suppress(OSError), Path(target).open("ab") as file:
            room = max(0, _SUMMARY_BYTES - file.tell())
            file.write(markdown.report(summary, events).encode()[:room].decode(errors="ignore").encode())
    failures = session.failures[:_ANNOTATIONS] if session and summary.status == "failed" else []
    for case in failures:
        place = f"file={_property(case.path)},line={case.line},title={_property(case.test)}"
        stream.write(f"::error {place}::{_data(case.message)}\n")
    if summary.status == "failed" and not failures:
        stream.write(f"::error title=agentloop::{_data(summary.reason)}\n")
    elif summary.gate:
        text = f"{summary.gate['question']}\n{cut(summary.gate['detail'], 2000)}"
        stream.write(f"::warning title=agentloop::{_data(text)}\n")
    stream.flush()


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
