"""`report.md` and `progress.md`."""

import re
from collections.abc import Iterable, Sequence

from ..kernel.journal import Event
from ..text import count, cut, printable
from .evidence import Evidence
from .summary import Summary, last_session

_MOST_ROWS = 200


def _escaped(text: str) -> str:
    """Underscores inside words are left alone, since they mark nothing there."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace("\n", " ")
    return re.sub(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", lambda match: f"\\{match[0]}", text)


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(_escaped, row)) + " |" for row in rows]
    more = [f"\nAnd {len(lines) - _MOST_ROWS} more."] * (len(lines) > _MOST_ROWS)
    return (
        "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines[:_MOST_ROWS], *more])
        if lines
        else ""
    )


def _opening(summary: Summary) -> list[str]:
    figures = f"{count(summary.attempts, 'attempt')}, {summary.seconds:.1f} s, {count(summary.requests, 'request')}"
    return [
        f"# {_escaped(summary.workflow)}: {summary.status}",
        f"Run `{summary.run_id}`: {figures}, {summary.tokens} tokens, {summary.cost}."
        + (f" Commit `{summary.commit[:10]}`." if summary.commit else ""),
        summary.reason and _block(summary.reason),
        summary.next and f"Next: {_escaped(summary.next)}",
    ]


def report(summary: Summary, events: list[Event]) -> str:
    evidence, session = Evidence(events), last_session(events)
    asked = "\n\n".join(str(value) for value in events[0]["request"]["args"].values() if value)
    disputes = [(d["test"], d["claim"], "wrong" if d["wrong"] else "right", d["ruling"]) for d in evidence.disputes]
    failures = session["failures"][:20] if session else []
    sections = {
        "What was asked": asked and _block(cut(asked, 20_000)),
        "What changed": _table(["File"], ([path] for path in summary.files)),
        "Failing tests": "\n\n".join(_block(f"{case['test']}\n{case['message']}") for case in failures),
        "Evidence": _table(["Guard", "Result"], evidence.facts()),
        "Requirements": _table(
            ["Requirement", "Tests"], ((r.text, ", ".join(r.tests) or "none named") for r in evidence.requirements)
        ),
        "New tests": _table(["Test", "Before the change", "After"], evidence.tests),
        "Surviving mutants": evidence.survivors and _block("\n".join(evidence.survivors)),
        "Disputes": _table(["Test", "The coder's claim", "Ruled", "Why"], disputes),
    }
    parts = [*_opening(summary), *(f"## {title}\n\n{text}" for title, text in sections.items() if text)]
    return "\n\n".join(filter(None, parts)) + "\n"


def progress(summary: Summary) -> str:
    steps = _table(["Seconds", "Step"], ((str(step["at"]), step["outcome"]) for step in summary.steps))
    return "\n\n".join(filter(None, [*_opening(summary), steps])) + "\n"
