"""What comes between a patch and its tests: the dependencies that it declares, and the `prepare` commands."""

import shlex
import shutil
from dataclasses import dataclass, field

from ..errors import Failed
from ..events import Edit, Shown
from ..judge import commands
from ..judge.findings import Finding, Verdict
from ..project import dependencies
from ..project.dependencies import Command
from ..project.files import File
from ..sandbox.sandbox import Program, Ran
from ..text import cut, digest, listed, paragraphs, uncoloured
from .context import Context


@dataclass(frozen=True)
class _Needs:
    lacking: list[str]
    locks: list[str]
    commands: list[Command]


@dataclass(frozen=True)
class _Done:
    head: str
    changed: list[str] = field(default_factory=list)
    created: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def provide(context: Context, *, optional: bool) -> Verdict | None:
    """Locks and installs what the change declares. None if there was nothing to do."""
    state = context.state
    declares = any(map(dependencies.is_manifest, context.base.patch_to(context.head)))
    if state.goal.foreign or not (declares or state.provided):
        return None
    needs: _Needs = context.steps.step(
        "needs", [state.head, optional], lambda: _needs(context, optional), _Needs, effect=lambda _: "observes"
    )
    if not needs.commands:
        return None
    if needs.lacking:
        _ask(context, needs)
    done: _Done = context.steps.step(
        "install",
        needs,
        lambda: _install(context, needs),
        _Done,
        show=lambda done: _shown(needs, done),
        effect=lambda done: "observes" if done.findings else "writes",
    )
    context.move_to(done.head)
    if not done.findings:
        context.update(provided=[*state.provided, done.head])
    return Verdict(done.findings)


def _needs(context: Context, optional: bool) -> _Needs:
    base, head, provided = context.base, context.head, context.state.provided
    lacking = [each for each in dependencies.added(base, head) if each.is_lacking]
    lacking = [each for each in lacking if optional or not each.is_optional]
    locks = dependencies.outdated_locks(context.store.tree(provided[-1]) if provided else base, head)
    if provided:  # The person may have declared it themselves since then, and locked it.
        locks = [lock for lock in locks if lock in (*base.patch_to(head), *dependencies.outdated_locks(base, head))]
    to_run = [*map(dependencies.lock_command, locks), *dependencies.install_commands(head, lacking)]
    return _Needs(list(dict.fromkeys(str(each.requirement) for each in lacking)), locks, to_run)


def _ask(context: Context, needs: _Needs) -> None:
    declarations = {
        path: edit
        for path, edit in context.base.patch_to(context.head).items()
        if dependencies.is_manifest(path) or path.endswith(dependencies.INSTALLER_SETTINGS)
    }
    detail = paragraphs(
        context.diff(declarations).rstrip(),
        "\n  ".join(["If you approve, this is run:", *(shlex.join(command.words) for command in needs.commands)]),
        "Or add, install and commit it yourself, and then resume the run: your declaration wins.",
    )
    question = f"Install {listed(needs.lacking)} into your environment? The coder has declared it."
    if (key := digest(question, detail)) not in context.state.goal.accepted:
        is_allowed = bool(context.engine.options.get("allow-install"))
        context.steps.gate(question, detail, approved=is_allowed, recheck=True)
        context.extend_goal(accepted=[key])


def _shown(needs: _Needs, done: _Done) -> Shown:
    if done.findings:
        return Shown(
            line="dependencies: what the coder declared cannot be installed", text=cut(done.findings[0].text, 600)
        )
    news = [f"installed {listed(needs.lacking)}"] if needs.lacking else []
    if done.changed:
        news.append(f"updated {listed(done.changed)}")
    if unlocked := [lock for lock in needs.locks if not _is_at_hand(dependencies.lock_command(lock))]:
        news.append(f"{listed(unlocked)} may be out of date, as its tool is not on PATH")
    return Shown(line="; ".join(news))


def _install(context: Context, needs: _Needs) -> _Done:
    head = context.head
    for command in needs.commands:
        if not (needs.lacking or _is_at_hand(command)):
            continue
        # Nobody reads a lock file at the gate, so it is made from the user's own, and never from an agent's.
        locks = [lock for lock in needs.locks if dependencies.lock_command(lock) == command]
        head = head.taking(locks, context.base)
        program = Program([command.words], command.folder, env=dependencies.environment(context.setup.env["PATH"]))
        if not shutil.which(command.words[0], path=program.env["PATH"]):
            raise Failed(f"Installing {listed(needs.lacking)} needs {command.words[0]}. Put it on PATH, then resume.")
        if needs.lacking:
            ran = context.sandboxes.install(head, program)
            context.judge.forget()
        else:  # Locking may build packages, and nobody has approved these.
            ran = context.sandboxes.run(head, program, command.words[0])
        if ran.code != 0:
            return _Done(context.head.id, findings=[_refusal(ran)])
        head = head.having({lock: _for_checkout(context, lock, ran.patch[lock]) for lock in locks if lock in ran.patch})
    return _Done(head.id, list(context.head.patch_to(head)))


def _for_checkout(context: Context, lock: str, edit: Edit) -> str | None:
    old, new = map(context.store.get, edit)
    if not (old and new):
        return edit.after
    data = dependencies.with_paths_restored(old.data, new.data, (context.repository.root / lock).parent)
    return context.store.put(File(data, new.mode))


def _is_at_hand(command: Command) -> bool:
    return bool(shutil.which(command.words[0]))


def _refusal(ran: Ran) -> Finding:
    """The coder is told only of what it can mend."""
    output = uncoloured(ran.output).strip()
    text = f"`{shlex.join(ran.command)}` {'ran out of time' if ran.code is None else 'failed'}:\n{cut(output, 3000)}"
    if not dependencies.blames_declaration(output):
        raise Failed(f"{text}\nMend that, or add, install and commit the dependency yourself. Then resume.")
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
    context.move_to(done.head, granted=done.tests)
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
    changed = list(context.head.patch_to(head))
    shown = [path for path in changed if path in head or path in context.base]
    return _Done(head.id, shown, created, list(filter(change.is_test, changed)), findings)
