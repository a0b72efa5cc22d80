"""What comes between a patch and its tests: the dependencies that it declares, and the `prepare` commands."""

import posixpath
import shlex
import shutil
import sys
from dataclasses import dataclass, field

from ..errors import Failed
from ..events import Shown
from ..judge import commands
from ..judge.findings import Finding, Verdict
from ..project import dependencies
from ..sandbox.sandbox import Program
from ..text import cut, listed, paragraphs
from .context import Context


@dataclass(frozen=True)
class _Needs:
    declared: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    locks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Done:
    head: str
    changed: list[str] = field(default_factory=list)
    created: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def provide(context: Context, *, optional: bool) -> Verdict | None:
    """Locks and installs what the change declares. None if there was nothing to do."""
    if context.state.goal.foreign or not any(map(dependencies.is_manifest, context.base.patch_to(context.head))):
        return None
    inputs = [context.state.head, optional]
    needs: _Needs = context.steps.step(
        "needs", inputs, lambda: _needs(context, optional), _Needs, effect=lambda _: "observes"
    )
    if not (needs.lacking or needs.locks):
        return None
    if needs.lacking:
        manifests = {
            path: edit for path, edit in context.base.patch_to(context.head).items() if dependencies.is_manifest(path)
        }
        advice = "Or add it yourself, and then resume the run: your declaration wins."
        context.steps.gate(
            f"Install {listed(needs.lacking)} into your environment? The coder has declared it.",
            paragraphs(context.diff(manifests).rstrip(), advice),
            approved=bool(context.engine.options.get("allow-install")),
            recheck=True,
        )

    def show(done: _Done) -> Shown:
        did = f"installed {listed(needs.lacking)}" if needs.lacking else f"updated {listed(needs.locks)}"
        return Shown(line="dependencies: could not be provided" if done.findings else did)

    done: _Done = context.steps.step(
        "install",
        needs,
        lambda: _install(context, needs),
        _Done,
        show=show,
        effect=lambda done: "observes" if done.findings else "writes",
    )
    context.move_to(done.head)
    if not done.findings:
        context.update(provided=[*context.state.provided, *needs.declared])
    return Verdict(done.findings)


def _needs(context: Context, optional: bool) -> _Needs:
    added = dependencies.added(context.base, context.head)
    new = [each for each in added if str(each.requirement) not in context.state.provided]
    lacking = [str(each.requirement) for each in added if (optional or not each.optional) and each.is_lacking]
    locks = {dependencies.lock_of(context.head, each.manifest) for each in new}
    # A lock file that the coder has brought up to date itself is left alone.
    stale = [
        path
        for path in sorted(filter(None, locks))
        if context.state.provided or path not in context.base.patch_to(context.head)
    ]
    usable = [path for path in stale if lacking or shutil.which(dependencies.lock_command(path)[0])]
    return _Needs([str(each.requirement) for each in new], list(dict.fromkeys(lacking)), usable)


def _install(context: Context, needs: _Needs) -> _Done:
    head, real_environment = (
        context.head,
        {"VIRTUAL_ENV": sys.prefix, "PATH": context.setup.env["PATH"], "PYTHONPATH": ""},
    )
    steps = [(dependencies.lock_command(lock), posixpath.dirname(lock) or ".") for lock in needs.locks]
    for command, folder in steps:
        if not shutil.which(command[0]):
            raise Failed(f"The lock file needs {command[0]}, which is not on PATH. Install it, then resume.")
        ran = context.sandboxes.install(head, Program([command], folder, env=real_environment))
        if ran.code != 0:
            return _Done(head.id, findings=[_refusal(command, ran.output)])
        head = head.having({path: edit.after for path, edit in ran.patch.items() if path in needs.locks})
    lacking = [each for each in dependencies.added(context.base, head) if str(each.requirement) in needs.lacking]
    if lacking:
        command = dependencies.install_command(head, lacking)
        folder = posixpath.dirname(lacking[0].manifest) or "."
        ran = context.sandboxes.install(head, Program([command], folder, env=real_environment))
        context.judge.forget()
        if ran.code != 0:
            return _Done(head.id, findings=[_refusal(command, ran.output)])
    return _Done(head.id)


def _refusal(command: list[str], output: str) -> Finding:
    text = f"`{shlex.join(command)}` failed, so what you declared is not installed:\n{cut(output.strip(), 3000)}"
    return Finding("coder", "checks", text, "install")


def prepare(context: Context) -> Verdict:
    """Runs the `prepare` commands if the change is new to them. What they change joins it."""
    state = context.state
    if not context.settings.prepare or state.head in (state.origin.tree, state.prepared) or state.goal.foreign:
        return Verdict()

    def show(done: _Done) -> Shown:
        return Shown(line=f"prepare: {'failed' if done.findings else listed(done.changed) or 'no change'}")

    done: _Done = context.steps.step(
        "prepare", state.head, lambda: _prepare(context), _Done, show=show, effect=lambda _: "observes"
    )
    context.move_to(done.head, granted=done.changed)
    context.update(generated=done.created, prepared="" if done.findings else done.head)
    return Verdict(done.findings)


def _prepare(context: Context) -> _Done:
    # What was generated for an earlier attempt, such as a migration, is generated anew.
    head = context.head.having(dict.fromkeys(context.state.generated))
    change = context.judge.inquiry(context.base, head, context.goal).change
    ran = context.sandboxes.run(head, Program(context.settings.prepare, context.home), "prepare")
    patch = commands.permitted(change, ran.patch)
    findings = [] if ran.code == 0 else commands.findings(change, f"`{shlex.join(ran.command)}`", ran.code, ran.output)
    head = head.having({path: edit.after for path, edit in patch.items()})
    created = [path for path, edit in patch.items() if not edit.before]
    return _Done(head.id, list(context.head.patch_to(head)), created, findings)
