"""The parts of a file that a task is about."""

import ast
from collections.abc import Collection, Iterator, Sequence

from ..text import cut, listed, mentions
from ..workspace.units import Definition, first_line, parse_or_nothing, units

Span = tuple[int, int]

_GAP = 30  # About the length of the line that marks one.
_WHOLE_CLASS = 4500


def source(path: str, text: str, names: Sequence[str], room: int) -> str:
    """A small file whole. Of a large one: the named definitions, its imports and exports, and what those use."""
    if len(text) <= room:
        return _tagged(path, text)
    lines = text.split("\n")
    if not (body := parse_or_nothing(text).body if path.endswith((".py", ".pyi")) else []):
        around = [(max(1, n - 4), min(len(lines), n + 8)) for n in _lines_naming(lines, names[:3], (1, len(lines)))]
        return _tagged(path, _joined(lines, around, room) if around else cut(text, room), partial=True)
    defined = [node for node in body if isinstance(node, Definition)]
    owners = {member: node for node in defined for member in _members(node, names)}
    named = [node for name in dict.fromkeys(names) for node in (*defined, *owners) if node.name == name]
    # With nothing named, a new definition needs an example to follow.
    named = named or [node for node in defined if _length(lines, _span(node)) < 1500][-1:]
    whole = [
        node for node in named if not isinstance(node, ast.ClassDef) or _length(lines, _span(node)) <= _WHOLE_CLASS
    ]
    used = {node.id for found in whole for node in ast.walk(found) if isinstance(node, ast.Name)}
    helpers = [_span(node) for name, node in units(body) if name in used and not isinstance(node, ast.ClassDef)]
    spans = [
        *((owners[node].lineno, owners[node].lineno) for node in whole if node in owners),
        *map(_span, whole[:2]),
        *_imports(body),
        *_exports(body, lines, names),
        _end(lines),
        *(span for span in helpers if _length(lines, span) < 200),
        *map(_span, whole[2:]),
        *(span for node in named if node not in whole for span in _skeleton(node)),
        *(span for span in helpers if _length(lines, span) < 900),
    ]
    others = listed(dict.fromkeys(node.name for node in defined if node.name[0] != "_"), max(10, room // 300))
    return _tagged(path, f"{_joined(lines, spans, room)}\n[defined here: {others}]", partial=True)


def tests(path: str, text: str, names: Sequence[str], room: int) -> str:
    """A test file's imports, and the tests that use these names or else its last test."""
    if len(text) <= room:
        return _tagged(path, text)
    body, lines = parse_or_nothing(text).body, text.split("\n")
    defined = {_span(node): "\n".join(_text(lines, _span(node))) for node in body if isinstance(node, Definition)}
    using = dict.fromkeys(
        span for name in names for span, code in defined.items() if name in code and mentions(code, name)
    )
    samples = [(first, min(last, first + 30)) for first, last in list(using)[:3] or list(defined)[-1:]]
    return _tagged(path, _joined(lines, [*_imports(body), _end(lines), *samples], room), partial=True)


def unseen(text: str, names: Collection[str], shown: str) -> list[str]:
    """The names that this file defines and whose code is not in `shown`."""
    lines, top = text.split("\n"), [node for node in parse_or_nothing(text).body if isinstance(node, Definition)]
    named = [node for node in top if node.name in names] + [member for node in top for member in _members(node, names)]
    return [node.name for node in named if "\n".join(_text(lines, _span(node))[:30]) not in shown]


def _members(node: Definition, names: Collection[str]) -> list[Definition]:
    inner = node.body if isinstance(node, ast.ClassDef) else []
    return [member for member in inner if isinstance(member, Definition) and member.name in names]


def _skeleton(node: Definition) -> Iterator[Span]:
    yield first_line(node), node.body[0].lineno
    yield from ((member.lineno, member.lineno) for member in node.body if isinstance(member, Definition))
    yield from map(_span, _members(node, ["__init__"]))


def _lines_naming(lines: list[str], names: Sequence[str], span: Span) -> list[int]:
    numbers = range(span[0], span[1] + 1)
    return [n for name in names for n in numbers if name in lines[n - 1] and mentions(lines[n - 1], name)]


def _imports(body: list[ast.stmt]) -> list[Span]:
    imports = [_span(node) for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    return [(imports[0][0], min(imports[-1][1], imports[0][0] + 60))] if imports else []


def _exports(body: list[ast.stmt], lines: list[str], names: Sequence[str]) -> Iterator[Span]:
    """Of a long `__all__`, the two ends and the neighbours of these names."""
    for first, last in (_span(node) for name, node in units(body) if name == "__all__"):
        for middle in (first, last, *_lines_naming(lines, names[:4], (first, last))):
            yield max(first, middle - 3), min(last, middle + 3)


def _end(lines: list[str]) -> Span:
    """Where new code often goes."""
    return max(1, len(lines) - 3), len(lines)


def _span(node: ast.stmt) -> Span:
    return first_line(node), node.end_lineno or node.lineno


def _text(lines: list[str], span: Span) -> list[str]:
    return lines[span[0] - 1 : span[1]]


def _length(lines: list[str], span: Span) -> int:
    return sum(map(len, _text(lines, span))) + span[1] - span[0]


def _joined(lines: list[str], spans: list[Span], room: int) -> str:
    """Spans come in order of worth, and are shown in the order of the file."""
    chosen: set[int] = set()
    for first, last in spans:
        room -= _GAP * (first not in chosen and room > _GAP)
        for number in range(first, last + 1):
            if number not in chosen:
                if len(lines[number - 1]) >= room:
                    break
                room -= len(lines[number - 1]) + 1
                chosen.add(number)
    shown, previous = [], 0
    for number in [*sorted(chosen), len(lines) + 1]:
        gap = lines[previous : number - 1]
        shown += [f"[lines {previous + 1}-{number - 1} not shown]"] if len("".join(gap)) > _GAP else gap
        shown += lines[number - 1 : number]
        previous = number
    return "\n".join(shown)


def _tagged(path: str, text: str, *, partial: bool = False) -> str:
    return f'<file path="{path}"{" excerpt" * partial}>\n{text.rstrip()}\n</file>'
