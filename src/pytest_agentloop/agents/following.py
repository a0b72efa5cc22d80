"""Finds the code that a spec's examples, or the failing tests, execute."""

import ast
import contextlib
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from ..project import units
from ..project.store import Tree
from ..sandbox.pool import Sandboxes
from ..sandbox.sandbox import Program
from .task import Subject

_SECONDS = 8
_LAST_FUNCTIONS = 70
_FENCED = re.compile(r"^[ \t]*```(?:py|python|pycon|python3)?\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(r"(?:^(?: {4}|\t).*\n?\n?)+", re.MULTILINE)
_PROMPTED = re.compile(r"^[ \t]*(?:>>>|\.\.\.) (.*)$", re.MULTILINE)
_QUOTED = re.compile(r"`([^`\n]+\([^`\n]*\)[^`\n]*)`")
_RUNNER = ["python", "-P", "-m", "pytest_agentloop.worker.follow"]


def examples(text: str) -> list[str]:
    """The parts of a text that are Python, and call something or import it."""
    candidates = [*_FENCED.findall(text), *_INDENTED.findall(text), "\n".join(_PROMPTED.findall(text))]
    found = []
    for code in dict.fromkeys(map(textwrap.dedent, [*candidates, *_QUOTED.findall(text)])):
        nodes = list(ast.walk(units.parse_or_nothing(code)))
        if any(isinstance(node, ast.Call | units.Import) for node in nodes):
            found.append(code)
    return found[:20]


def executed(sandboxes: Sandboxes, tree: Tree, subject: Subject, near: list[str]) -> dict[str, list[int]]:
    """For each file, the first lines of the functions that ran. `near` are files whose names an example may use.

    An example sets things up before it goes wrong, so only the functions that came into play late count, and the
    later the more.
    """
    setup, code = sandboxes.setup, examples(subject.text)
    if not (setup.settings.run_tool and (code or subject.tests)):
        return {}
    home = setup.home.relative_to(setup.repository.root).as_posix()
    orders = {
        "root": str(setup.repository.root),
        "examples": code,
        "modules": list(dict.fromkeys(name for path in near for name in _modules(tree, path))),
        "tests": [str(setup.repository.root / test) for test in subject.tests[:5]],
    }
    command = [*_RUNNER, "pytest"] if subject.tests else _RUNNER  # The word makes it wait for its turn.
    ran = sandboxes.command("planner", tree, Program([command], home, json.dumps(orders), limit=_SECONDS))
    found: dict[str, list[int]] = {}
    weights = Counter[str]()
    with contextlib.suppress(ValueError, TypeError):  # It ran out of time.
        called = json.loads(ran.output.rstrip().rpartition("\n")[2])
        for order, (path, line) in enumerate(called[-_LAST_FUNCTIONS:]):
            if path in tree:
                found.setdefault(path, []).append(line)
                weights[path] += order**2
    return {path: found[path] for path, _ in weights.most_common()}


def _modules(tree: Tree, path: str) -> Iterator[str]:
    """The names by which a file, and the package that it is in, are imported."""
    *folders, name = path.removesuffix(".py").split("/")
    parts = [] if name == "__init__" else [name]
    while folders and "/".join([*folders, "__init__.py"]) in tree:
        parts.insert(0, folders.pop())
    if path.endswith(".py") and parts and parts != ["setup"] and "__main__" not in parts:
        yield from (parts[0], ".".join(parts))
