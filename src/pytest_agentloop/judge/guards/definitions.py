"""A definition must not vanish unasked, as it does when a file is rewritten from memory."""

import ast
from collections.abc import Iterator

from ...events import Fact
from ...project import units
from ...text import digest, listed, mentions
from ..findings import Finding, Verdict
from ..inquiry import Inquiry


def check(inquiry: Inquiry) -> Verdict:
    change = inquiry.change
    texts = {path: change.texts[path] for path in change.source if path in change.texts}
    present = {name.rpartition(".")[2] for _, new in texts.values() for name in _names(new, bound=True)}
    gone = [
        f"{path}: {name}"
        for path, (old, _) in texts.items()
        for name in _names(old, bound=False)
        if name.rpartition(".")[2] not in present
        and not any(mentions(inquiry.goal.text, part) for part in name.split("."))
    ]
    if not gone:
        return Verdict()
    text = (
        f"Your change removes these definitions, and the task does not name them: {listed(gone, 50)}. "
        "Put back any that you did not mean to remove. If all were meant, just call finish."
    )
    return Verdict(advice=[Finding("coder", "removed", text, digest(gone))], facts=[Fact("removed", listed(gone, 20))])


def _names(source: str, *, bound: bool) -> Iterator[str]:
    """Of functions, classes and methods. With `bound`, also of what is imported or assigned."""
    for name, unit in units.of(source).items():
        if bound or isinstance(unit.node, units.Definition):
            yield name.replace("::", ".")
    if bound:
        nested = (node for node in ast.walk(units.parse_or_nothing(source)) if isinstance(node, units.Definition))
        yield from (node.name for node in nested)
