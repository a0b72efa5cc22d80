"""A map of the project whose size does not follow the project's."""

from collections import Counter, deque
from collections.abc import Collection

from ..text import listed

_NAMES_A_FOLDER = 30


def outline(paths: list[str], near: Collection[str], room: int) -> str:
    """A line for each folder: those that hold the `near` files first, then breadth first."""
    inside: dict[str, Counter[str]] = {}
    for folder, number in Counter(path.rpartition("/")[0] for path in paths).items():
        parent = ""
        for part in folder.split("/") if folder else []:
            inside.setdefault(parent, Counter())[part] += number
            parent += f"{part}/"
    first = ["", *(path.rpartition("/")[0] + "/" for path in near if "/" in path)]
    pending, lines = deque(first), dict[str, str]()
    while pending and room > 0 and len(lines) < 40:
        if (folder := pending.popleft()) in lines:
            continue
        below = inside.get(folder, Counter())
        names = [name for path in paths if path.startswith(folder) and "/" not in (name := path[len(folder) :])]
        entries = [f"{name}/ ({number})" for name, number in below.most_common(12)]
        if len(below) > 12:
            entries.append(f"{len(below) - 12} more folders")
        if names:
            entries.append(listed(sorted(names, key=lambda name: not name.endswith(".py")), _NAMES_A_FOLDER))
        lines[folder] = f"{folder or './'}: {', '.join(entries)}"
        room -= len(lines[folder])
        if len(below) <= 12:  # The children of a crowded folder look alike.
            pending += (f"{folder}{name}/" for name in below if not name.startswith(".") and name != "docs")
    return "\n".join(lines[folder] for folder in sorted(lines))
