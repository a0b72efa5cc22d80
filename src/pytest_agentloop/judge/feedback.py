"""Failures as an agent reads them: grouped by cause, short and bounded."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable

from ..text import count, cut, digest, headline, listed, uncoloured
from ..worker.protocol import Failure, Outcome, function_of

LIMIT = 6_000
_DIFFERS_EACH_RUN = re.compile(r"(?<= at )0x[0-9a-f]{6,}|(?<=/pytest-)\d+(?=/)")
_ADVICE_FOR_PEOPLE = re.compile(
    r"^\s*(Use -v+ to get|\? .*[-+^]|\.\.\.Full output truncated).*\n?|^\s*\n", re.MULTILINE
)
_DENIED = ("Read-only file system", "Permission denied", "Invalid cross-device link")
_CONFINED = (
    "Tests may write only to their copy of the project, temporary folders and the cache folder, and cannot read stored "
    "credentials. `confine_writable` and `confine_readable` in [tool.agentloop] open other paths."
)


def cause(failures: Iterable[Failure]) -> str:
    marks = sorted({f"{function_of(failure.test)} {_steady(failure.message)}" for failure in failures})
    return digest(marks)


def tally(outcome: Outcome) -> str:
    if unloaded := [failure for failure in outcome.failures if failure.phase in ("collect", "start")]:
        return f"{count(len(unloaded), 'file')} failed to import"
    results = sorted(Counter(outcome.cases.values()).items())
    return ", ".join(f"{number} {result}" for result, number in results) or "no tests"


def describe(failures: list[Failure], is_test: Callable[[str], bool], *, confined: bool = False, total: int = 0) -> str:
    groups: dict[object, list[Failure]] = {}
    for failure in failures:
        groups.setdefault(_key(failure, is_test), []).append(failure)
    # An error raised by the source is usually behind the failed assertions too.
    ordered = sorted(groups.values(), key=lambda group: bool(group[0].frames) and is_test(group[0].frames[-1].path))
    parts, room = [], LIMIT
    while ordered and room > 0:
        parts.append(_group(ordered.pop(0), is_test))
        room -= len(parts[-1])
    rest = [failure.test for group in ordered for failure in group]
    if unshown := len(rest) + max(0, total - len(failures)):
        parts.append(f"And {count(unshown, 'more failure')}. {cut(listed(rest), 500)}".strip())
    if confined and any(sign in failure.message for failure in failures for sign in _DENIED):
        parts.append(_CONFINED)
    return "\n\n".join(parts)


def _key(failure: Failure, is_test: Callable[[str], bool]) -> object:
    if failure.frames and not (failure.kind != "AssertionError" and is_test(failure.frames[-1].path)):
        return failure.kind, failure.frames[-1].path, failure.frames[-1].line
    return failure.kind, headline(_steady(failure.message), 200)


def _steady(text: str) -> str:
    return _DIFFERS_EACH_RUN.sub("_", text)


def _group(group: list[Failure], is_test: Callable[[str], bool]) -> str:
    first = group[0]
    title = {"call": "FAILED", "crash": "CRASHED in", "collect": "CANNOT COLLECT", "start": "CANNOT LOAD"}
    lines = [f"{title.get(first.phase, f'ERROR in {first.phase} of')} {cut(first.test, 200)}"]
    for frame in first.frames:
        source = "\n" + textwrap.indent(frame.source, "    ") if "\n" in frame.source else f" {frame.source}"
        lines.append(f"  {frame.path}:{frame.line}:{source}".rstrip())
    if first.values and not is_test(first.frames[-1].path):
        lines.append(f"    with {first.values}")
    message = _ADVICE_FOR_PEOPLE.sub("", uncoloured(first.message)).strip()
    if re.match(r"assert '[^\n.]*' == '[^\n.]*'\n", message):
        message = headline(message, 300)  # The diff of two short strings says the same again.
    lines.append(textwrap.indent(cut(message, 1200), "  "))
    if first.output:
        lines.append(f"  It printed: {cut(first.output, 1500)}")
    if others := group[1:]:
        differing = [other for other in others if other.message != first.message]
        example = differing[-1] if differing else others[-1]
        detail = f": {headline(example.message, 160)}" if differing else ""
        name = cut(example.test.partition("::")[2] or example.test, 100)
        lines.append(f"  {len(group)} tests fail this way, such as {name}{detail}")
    return _steady("\n".join(lines))
