"""What the project's own commands and git hooks find, and which of their changes are taken."""

import ast
import posixpath
import re

from ..events import Edit, Patch
from ..project import form, units
from ..project.files import File
from ..project.roles import changes_settings
from ..text import cut, digest, uncoloured
from .change import Change
from .findings import Finding, Owner


def findings(change: Change, name: str, code: int | None, output: str) -> list[Finding]:
    """Each owner of a file that the output names gets the output."""
    output = uncoloured(output).strip()
    how = "ran out of time" if code is None else f"exited with code {code}"
    text = f"{cut(name, 200)} {how}:\n{cut(output, 4000)}"
    spellings = {path: posixpath.relpath(path, change.roles.home) for path in change.patch}
    named = [path for path, spelled in spellings.items() if re.search(rf"(?<![\w.-]){re.escape(spelled)}", output)]
    owners: set[Owner] = {"tester" if change.is_test(path) else "coder" for path in named}
    cause = digest(re.sub(r"[\d.]+ ?m?s\b", "", text))
    return [Finding(owner, "checks", text, cause) for owner in sorted(owners) or ["either"]]


def permitted(change: Change, patch: Patch) -> Patch:
    """A command may format tests, but not alter them or their settings."""
    return {path: edit for path, edit in patch.items() if _is_permitted(change, path, edit)}


def _is_permitted(change: Change, path: str, edit: Edit) -> bool:
    old, new = map(change.head.store.get, edit)
    if change.role(path) == "source":
        return not changes_settings(path, old, new)
    if not new:
        return False
    if not old:
        return change.is_test(path) and not (change.roles.is_test_module(path) or path.endswith("conftest.py"))
    if path.endswith(".py") and change.is_test(path):
        return _meaning(path, old) == _meaning(path, new)
    return old.data.split() == new.data.split()


def _meaning(path: str, file: File) -> list[tuple[str, str]]:
    """Without imports, which formatters sort and prune."""
    found = []
    for name, unit in units.of(form.text_or_nothing(path, file)).items():
        if not isinstance(unit.node, units.Import):
            found.append((name, ast.dump(_WithoutImports().visit(unit.meaning) or unit.meaning)))
    return found


class _WithoutImports(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, units.Import):
            return None
        copy = type(node)(
            **{name: list(value) if isinstance(value, list) else value for name, value in ast.iter_fields(node)}
        )
        return self.generic_visit(copy)
