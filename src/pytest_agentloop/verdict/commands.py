"""The project's own `prepare` and `checks` commands."""

import ast
import hashlib
import os
import re
import shlex
from dataclasses import dataclass

from ..runner.process import Finished
from ..text import count, cut
from ..workspace import form, units
from ..workspace.files import Change, File, Patch
from ..workspace.tree import Landed
from .change import functions
from .findings import Finding, Owner, Verdict
from .lab import Lab

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Prepared:
    landed: Landed
    generated: Patch
    findings: list[Finding]


def prepare(lab: Lab, generated: Patch) -> Prepared:
    """What the commands change becomes part of the run's change. They may format tests, but not alter them."""

    def protected(path: str, old: File | None, new: File | None) -> bool:
        if not new:
            return lab.policy.roles.of(path) != "source"
        if not (lab.is_test(path) and path.endswith(".py")):
            return lab.policy.protects(path, old, new)
        if not old:
            return lab.policy.roles.is_test_module(path) or path.endswith("conftest.py")
        return _meaning(path, old) != _meaning(path, new)

    # What was generated for an earlier attempt, such as a migration, is generated anew.
    stale = {path: Change(made.after, None) for path, made in generated.items() if lab.tree.wanted.get(path) == made}
    removed = lab.tree.apply(stale)
    findings: list[Finding] = []
    with lab.shielded(protected) as aftermath:
        for argv in lab.settings.prepare:
            findings = findings or _findings(lab, argv, lab.command(argv))
    landed = lab.tree.adopt(aftermath.changed)
    made = {path: change for path, change in landed.changes.items() if aftermath.changed[path] is None}
    return Prepared(Landed(landed.order, removed.changes | landed.changes), made, findings)


def check(lab: Lab) -> Verdict:
    with lab.shielded():
        findings = [finding for argv in lab.settings.checks for finding in _findings(lab, argv, lab.command(argv))]
    summary = count(len(findings), "finding") if findings else f"{count(len(lab.settings.checks), 'command')} passed"
    return Verdict(
        findings, summary, evidence={} if findings else {"checks": list(map(shlex.join, lab.settings.checks))}
    )


def _findings(lab: Lab, argv: list[str], done: Finished) -> list[Finding]:
    """Each owner of a file that the output names gets the output."""
    if done.code == 0:
        return []
    output = _COLOUR.sub("", done.output).strip()
    how = "timed out" if done.code is None else f"exited with code {done.code}"
    text = f"`{cut(shlex.join(argv), 200)}` {how}. Mend what it finds in your files:\n{cut(output, 4000)}"
    named = [
        path
        for path in lab.tree.wanted
        if re.search(rf"(?<![\w.-]){re.escape(os.path.relpath(lab.tree.root / path, lab.home))}", output)
    ]
    owners: set[Owner] = {"tester" if lab.is_test(path) else "coder" for path in named}
    cause = hashlib.sha256(re.sub(r"[\d.]+ ?m?s\b", "", text).encode(errors="replace")).hexdigest()[:12]
    return [Finding(owner, "checks", text, cause) for owner in sorted(owners) or ["either"]]


def _meaning(path: str, file: File | None) -> list[str]:
    """A test file's functions, without what formatters touch."""
    found = []
    for name, node in functions(units.parse_or_nothing(form.text_or_nothing(path, file)).body):
        parts = [node.body] if isinstance(node, ast.Lambda) else [*node.decorator_list, *node.body]
        code = (part for part in parts if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)))
        found.append(
            name + "".join(ast.dump(part) for part in code if not isinstance(part, ast.Import | ast.ImportFrom))
        )
    return found
