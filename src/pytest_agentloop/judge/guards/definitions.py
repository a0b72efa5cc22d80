"""A definition must not vanish unasked, as it does when a file is rewritten from memory."""

from collections import Counter
from collections.abc import Iterator

from ...events import Fact
from ...project import units
from ...text import digest, listed, mentions
from ..findings import Finding, Verdict
from ..inquiry import Inquiry


def check(inquiry: Inquiry) -> Verdict:
    change = inquiry.change
    texts = {path: change.texts[path] for path in change.source if path in change.texts}
    before = Counter(_bare(name) for old, _ in texts.values() for name in _names(old, bound=False))
    after = Counter(_bare(name) for _, new in texts.values() for name in _names(new, bound=True))
    gone = []
    for path, (old, new) in texts.items():
        kept = set(_names(new, bound=True))
        for name in _names(old, bound=False):
            has_moved = after[_bare(name)] >= before[_bare(name)]
            named_by = [part for part in name.split(".") if part not in kept or part == _bare(name)]
            if not (name in kept or has_moved or any(mentions(inquiry.goal.text, part) for part in named_by)):
                gone.append(f"{path}: {name}")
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
        if bound and name.startswith("`"):
            yield from units.bound(unit.node)


def _bare(name: str) -> str:
    return name.rpartition(".")[2]
