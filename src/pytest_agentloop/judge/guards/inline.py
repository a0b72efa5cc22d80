"""Doctest examples, and test functions inside source files, may move but not change."""

import ast
import doctest
from collections import Counter

from ...project import units
from ...project.policy import matches
from ...text import count, cut, digest
from ..change import Change, functions
from ..findings import Finding, Verdict, failed
from ..inquiry import Inquiry
from . import old_tests


def check(inquiry: Inquiry) -> Verdict:
    goal, gone = inquiry.goal, lost(inquiry.change)
    findings = []
    for path, tests in gone.items():
        text = f"{count(len(tests), 'test')} inside {path} changed or went:\n{cut(chr(10).join(tests), 2000)}"
        is_for_a_person = goal.foreign or matches(goal.allowed, path) or bool(old_tests.losses(inquiry))
        findings.append(
            Finding("person" if is_for_a_person else "coder", "inline-tests", text, digest(tests), path=path)
        )
    return failed("doctests", f"changed in {', '.join(gone)}", *findings) if gone else Verdict()


def lost(change: Change) -> dict[str, list[str]]:
    suite = change.roles.suite
    holders = [path for path in change.source if path in suite.doctests or path in suite.modules]
    before = {
        path: _tests(path, change.base.text(path), examples=path in suite.doctests, code=path in suite.modules)
        for path in holders
    }
    after = Counter[str]()
    for path in change.source if holders else ():
        after += _tests(path, change.head.text(path), examples=bool(suite.doctests), code=True)
    gone = {}
    for path, tests in before.items():
        if missing := list(tests - after):
            gone[path] = missing
        after -= tests
    return gone


def _tests(path: str, text: str, *, examples: bool, code: bool) -> Counter[str]:
    found = Counter[str]()
    module = units.parse_or_nothing(text if path.endswith(".py") else "")
    documented = (node for node in ast.walk(module) if isinstance(node, ast.Module | units.Definition))
    prose = filter(None, map(ast.get_docstring, documented)) if path.endswith(".py") else [text]
    for each in prose if examples else ():
        try:
            found.update(
                f">>> {_plain(e.source)}\n{e.want}".strip() for e in doctest.DocTestParser().get_examples(each)
            )
        except ValueError:
            continue
    if code:
        found.update(
            ast.unparse(node) for name, node in functions(module.body) if name.rpartition(".")[2].startswith("test")
        )
    return found


def _plain(source: str) -> str:
    """As a formatter may rewrite it, but with any option to doctest."""
    options = source.partition("# doctest:")[2].strip()
    return f"{ast.unparse(units.parse_or_nothing(source)) or source.strip()} {options}".strip()
