"""`report.md` and `progress.md`."""

import re
from collections.abc import Iterable, Sequence

from ..events import Event, Told
from ..kernel.journal import of_kind
from ..text import count, cut, paragraphs, printable
from . import evidence
from .summary import Summary, asked, last_session

_MOST_ROWS = 200


def _escaped(text: str) -> str:
    """Underscores inside words are left alone, since they mark nothing there."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace("\n", " ")
    return re.sub(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=-)-", lambda match: f"\\{match[0]}", text)


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(_escaped, row)) + " |" for row in rows]
    if not lines:
        return ""
    table = "\n".join([f"| {' | '.join(map(_escaped, header))} |", "|---" * len(header) + "|", *lines[:_MOST_ROWS]])
    return f"{table}\n\nAnd {len(lines) - _MOST_ROWS} more." if len(lines) > _MOST_ROWS else table


def _opening(summary: Summary) -> str:
    figures = [f"{summary.seconds:.1f} s"]
    if summary.requests:
        figures += [
            count(summary.attempts, "attempt"),
            count(summary.requests, "request"),
            f"{summary.tokens} tokens",
            summary.cost,
        ]
    commit = f" Commit `{summary.commit[:10]}`." if summary.commit else ""
    return paragraphs(
        f"# {_escaped(summary.workflow)}: {summary.status}",
        f"Run `{summary.run_id}`: {', '.join(figures)}.{commit}",
        summary.reason and _block(summary.reason),
        _block(cut(summary.gate["detail"], 20_000), "diff") if summary.gate and summary.gate["detail"] else "",
        summary.next and f"Next:\n\n{_block(summary.next)}",
    )


def report(summary: Summary, events: list[Event]) -> str:
    facts, session = evidence.facts(events), last_session(events)
    spec = paragraphs(*asked(events), *(told.addition for told in of_kind(Told, events)))
    failures = session.failures[:20] if session else []
    sections = {
        "What was asked": spec and _block(cut(spec, 20_000)),
        "What changed": _table(["File"], ([path] for path in summary.files)),
        "Failing tests": paragraphs(*(_block(f"{case.test}\n{case.message}") for case in failures)),
        "Evidence": _table(["What", "Result", "Details"], ((fact.label, fact.state, fact.text) for fact in facts)),
        **{_escaped(fact.label.capitalize()): _table(fact.headings, fact.rows) for fact in facts},
    }
    return paragraphs(_opening(summary), *(f"## {title}\n\n{text}" for title, text in sections.items() if text)) + "\n"


def progress(summary: Summary) -> str:
    steps = _table(["Seconds", "Step"], ((str(step["at"]), step["outcome"]) for step in summary.steps))
    return paragraphs(_opening(summary), steps) + "\n"
