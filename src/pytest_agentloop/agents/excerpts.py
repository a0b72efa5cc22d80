"""The parts of a file that a task is about. A definition is shown whole, or not at all."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..project import units
from ..project.units import Definition, first_line, last_line
from ..text import cut, listed, mentions

Span = tuple[int, int]

_GAP = 30  # About the length of the line that marks one.
_WHOLE_CLASS = 12_000
_SMALL_FILE = 6000


@dataclass(frozen=True)
class Wanted:
    """`lines` are the first lines of functions that are known to run."""

    path: str
    text: str
    names: Sequence[str] = ()
    lines: Collection[int] = ()
    words: Collection[str] = ()  # Of the task. Functions that have more of them come first.


def whole(path: str, text: str) -> str:
    return f'<file path="{path}">\n{text.rstrip()}\n</file>'


def fitted(files: list[Wanted], room: int) -> list[str]:
    """First the parts that matter of each file. With what is left, the first files are shown whole, or with more."""
    if sum(len(file.text) for file in files) <= room:
        return [whole(file.path, file.text) for file in files]
    shown = [source(file, room, helpers=False) for file in files]
    smallest_first = sorted(range(len(files)), key=lambda index: len(shown[index]))
    for done, index in enumerate(smallest_first):
        share = room // (len(files) - done)
        if len(shown[index]) > share:
            shown[index] = source(files[index], share, helpers=False)
        room -= len(shown[index])
    for index, file in enumerate(files):
        had = len(shown[index])
        fits = len(file.text) - had <= room
        shown[index] = whole(file.path, file.text) if fits else source(file, had + max(room, 0) // 3)
        room -= len(shown[index]) - had
    return shown


def source(file: Wanted, room: int, *, helpers: bool = True) -> str:
    """The definitions that are named or run, the imports, the exports and the end. With `helpers`, what those use."""
    if len(file.text) <= min(room, _SMALL_FILE):
        return whole(file.path, file.text)
    lines = file.text.split("\n")
    body = units.parse_or_nothing(file.text).body if file.path.endswith((".py", ".pyi")) else []
    if not body:
        around = [
            (max(1, n - 8), min(len(lines), n + 16)) for n in _lines_naming(lines, file.names[:3], (1, len(lines)))
        ]
        return _excerpt(
            file.path, _joined(lines, [[span] for span in around], room) if around else cut(file.text, room)
        )
    owners = dict(_definitions(body))
    named = [node for name in dict.fromkeys(file.names) for node in owners if node.name == name]
    running = [node for node in owners if first_line(node) in file.lines and not isinstance(node, ast.ClassDef)]
    running.sort(
        key=lambda node: -len(set(re.findall("[a-z]{4,}", _text(lines, _span(node)).lower())) & set(file.words))
    )
    # With nothing named, a new definition needs an example to follow.
    chosen = [*named, *running] or [node for node in owners if len(_text(lines, _span(node))) < 1500][-1:]
    used = {name for node in chosen for name in _names_used(node)}
    constants = [
        _span(unit.node) for unit in units.of(file.text).values() if _is_constant(unit) and unit.own_name in used
    ]
    groups = [
        *(_shown_of(node, owners[node], lines) for node in chosen[:2]),
        *([span] for span in (*_imports(body), *_exports(file, lines), _end(lines))),
        *(_shown_of(node, owners[node], lines) for node in chosen[2:]),
        *([span] for span in constants),
        *(_shown_of(node, owner, lines) for node, owner in owners.items() if helpers and node.name in used),
    ]
    others = listed(dict.fromkeys(node.name for node in body if isinstance(node, Definition)), max(10, room // 300))
    return _excerpt(file.path, f"{_joined(lines, groups, room)}\n[defined here: {others}]")


def tests(path: str, text: str, names: Sequence[str], room: int) -> str:
    """A test file's imports, its end, and the tests that use these names."""
    if len(text) <= room:
        return whole(path, text)
    body, lines = units.parse_or_nothing(text).body, text.split("\n")
    owners = {node: owner for node, owner in _definitions(body) if not isinstance(node, ast.ClassDef)}
    code = {node: _text(lines, _span(node)) for node in owners}
    using = [node for name in names for node in owners if name in code[node] and mentions(code[node], name)]
    samples = [_shown_of(node, owners[node], lines) for node in dict.fromkeys([*list(owners)[-1:], *using])]
    return _excerpt(path, _joined(lines, [_imports(body), [_end(lines)], *samples[:12]], room))


def named(path: str, text: str, name: str) -> list[str]:
    """The definitions of `name` or of `Class.name`."""
    *outer, own = re.split(r"\.|::", name)
    lines, found = text.split("\n"), []
    for node, owner in _definitions(units.parse_or_nothing(text).body):
        if node.name == own and (not outer or not owner or owner.name == outer[-1]):
            place = f"{path}:{first_line(node)}" + (f", in class {owner.name}" if owner else "")
            found.append(f"{place}\n{_text(lines, _span(node))}")
    return found


def unseen(text: str, names: Collection[str], shown: str) -> list[str]:
    """The names that this file defines and whose code is not in `shown`."""
    lines, defined = text.split("\n"), _definitions(units.parse_or_nothing(text).body)
    return [node.name for node, _ in defined if node.name in names and _text(lines, _span(node)) not in shown]


def _definitions(
    body: list[ast.stmt], owner: ast.ClassDef | None = None
) -> Iterator[tuple[Definition, ast.ClassDef | None]]:
    for node in body:
        if isinstance(node, Definition):
            yield node, owner
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node.body, node)
        elif isinstance(node, ast.If | ast.Try):
            yield from _definitions(node.body + node.orelse, owner)


def _names_used(definition: Definition) -> Iterator[str]:
    for node in () if isinstance(definition, ast.ClassDef) else ast.walk(definition):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("self", "cls"):
            yield node.attr


def _is_constant(unit: units.Unit) -> bool:
    return isinstance(unit.node, ast.Assign | ast.AnnAssign)


def _shown_of(node: Definition, owner: ast.ClassDef | None, lines: list[str]) -> list[Span]:
    """Of a large class, its outline."""
    header = [(owner.lineno, owner.lineno)] if owner else []
    if not isinstance(node, ast.ClassDef) or len(_text(lines, _span(node))) <= _WHOLE_CLASS:
        return [*header, _span(node)]
    members = [member for member in node.body if isinstance(member, Definition)]
    outline = [_span(member) if member.name == "__init__" else (member.lineno, member.lineno) for member in members]
    return [*header, (first_line(node), node.body[0].lineno), *outline]


def _lines_naming(lines: list[str], names: Sequence[str], span: Span) -> list[int]:
    numbers = range(span[0], span[1] + 1)
    return [n for name in names for n in numbers if name in lines[n - 1] and mentions(lines[n - 1], name)]


def _imports(body: list[ast.stmt]) -> list[Span]:
    imports = [_span(node) for node in body if isinstance(node, units.Import)]
    return [(imports[0][0], min(imports[-1][1], imports[0][0] + 60))] if imports else []


def _exports(file: Wanted, lines: list[str]) -> Iterator[Span]:
    """Of a long `__all__`, the two ends and the neighbours of the names."""
    if unit := units.of(file.text).get("__all__"):
        first, last = _span(unit.node)
        for middle in (first, last, *_lines_naming(lines, file.names[:4], (first, last))):
            yield max(first, middle - 3), min(last, middle + 3)


def _end(lines: list[str]) -> Span:
    """Where new code often goes."""
    return max(1, len(lines) - 3), len(lines)


def _span(node: ast.stmt) -> Span:
    return first_line(node), last_line(node)


def _text(lines: list[str], span: Span) -> str:
    return "\n".join(lines[span[0] - 1 : span[1]])


def _joined(lines: list[str], groups: list[list[Span]], room: int) -> str:
    """Groups come in order of worth, and those that fit are shown in the order of the file."""
    chosen: set[int] = set()
    for group in groups:
        more = {number for first, last in group for number in range(first, last + 1)} - chosen
        cost = sum(len(lines[number - 1]) + 1 for number in more) + _GAP * len(group)
        if more and cost <= room:
            chosen |= more
            room -= cost
    shown, previous = [], 0
    for number in [*sorted(chosen), len(lines) + 1]:
        gap = lines[previous : number - 1]
        shown += [f"[lines {previous + 1}-{number - 1} not shown]"] if len("".join(gap)) > _GAP else gap
        shown += lines[number - 1 : number]
        previous = number
    return "\n".join(shown)


def _excerpt(path: str, text: str) -> str:
    return f'<file path="{path}" excerpt>\n{text.rstrip()}\n</file>'
