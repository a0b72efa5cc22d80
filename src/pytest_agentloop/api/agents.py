"""The steps of a run that involve agents."""

import dataclasses
import json
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from ..agents import excerpts
from ..agents.conversation import INHERIT, Conversation, Inherited, left_by
from ..agents.task import Task, Turn
from ..errors import TELL, Failed, GaveUp, UsageError
from ..events import Ended, Shown
from ..kernel.journal import of_kind
from ..project.lines import Conflict
from ..project.policy import Policy, Scope
from ..project.store import Tree
from ..text import cut, decode, listed, paragraphs
from ..worker.protocol import file_of, function_of, under
from .context import Context

Writes = Literal["source", "tests", "new tests", "source and tests", "nothing"]

_USUAL: dict[str, Writes] = {"coder": "source", "tester": "tests"}
_BUILT_IN = ("planner", "tester", "coder", "challenger", "arbiter")


@dataclass(frozen=True)
class Options:
    """Those of `Run.agent`."""

    instructions: str | None = None
    writes: Writes | None = None
    files: Iterable[str] = ()
    result: Any = None
    model: str | None = None
    fresh: bool = False
    blind: bool = False
    after: str = ""
    news: Callable[[], str] = str


@dataclass(frozen=True)
class Disputed:
    """`test` is the full id, and empty if there is no such test."""

    test: str = ""
    source: str = ""
    is_new: bool = False


def take_turn(context: Context, name: str, prompt: str, options: Options) -> Turn:
    if not (name.isascii() and name.isprintable() and name.strip() and prompt.strip()):
        raise UsageError(f"run.agent needs a name in ASCII and a prompt, and got {name!r} and {cut(prompt, 40)!r}.")
    conversation = _conversation(context, name, options)
    own = paragraphs(options.instructions, _prompt_file(context, name))
    task = _task(context, name, prompt, own, options)
    if context.state.told and not conversation.task:
        diff = cut(context.diff(context.base.patch_to(task.policy.view)), 40_000) if task.sees_project else ""
        news = context.engine.prompt("told", told=context.state.told, diff=diff or "Nothing yet.")
        task = dataclasses.replace(task, prompt=paragraphs(task.prompt, news))
    # The built-in instructions and the model stay out of the key, so that a run resumes after either changes.
    inputs = [name, task.prompt, own, task.policy.scope, options.fresh]
    taker = context.engine.external if task.settings.command and task.sees_project else context.engine.turns
    turn, conversation = taker.take(task, conversation, inputs)
    state, scope = context.state, task.policy.scope
    context.update(conversations={**state.conversations, name: conversation}, requests=state.requests + turn.requests)
    if turn.ending == "give_up":
        raise GaveUp(f"The {name} gave up: {turn.text}", then=TELL)
    if scope.tests and not scope.source:
        context.extend_goal(test_data=turn.patch)
    if turn.patch and not scope.only_add:
        context.update(drafts={**state.drafts, name: turn.patch})
    grants = [path for path in turn.patch if scope.tests or path in scope.files]
    return dataclasses.replace(turn, value=_value(task, turn), grants=grants)


def _conversation(context: Context, name: str, options: Options) -> Conversation:
    conversations = context.state.conversations
    if options.fresh:
        return Conversation()
    if name in conversations or options.after not in conversations or context.settings.agent(name).command:
        return conversations.get(name, Conversation())
    return dataclasses.replace(conversations[options.after], task="")


def _task(context: Context, name: str, prompt: str, own_instructions: str, options: Options) -> Task:
    engine, settings, goal, base = context.engine, context.settings.agent(name), context.goal, context.base
    writes = options.writes or _USUAL.get(name) or ("source and tests" if settings.writable else "nothing")
    scope = Scope(
        source="source" in writes,
        tests="tests" in writes,
        only_add=writes == "new tests",
        globs=None if settings.writable is None else tuple(settings.writable),
        files=tuple(options.files),
        missing=tuple(context.state.missing),
        test_data=tuple(goal.test_data),
    )
    view = base.taking(goal.test_data, context.head) if options.blind else context.head
    built_in = engine.prompt(name) if name in _BUILT_IN and options.instructions is None else ""
    if options.result:
        schema = json.dumps(TypeAdapter(options.result).json_schema())
        prompt += f"\n\nThe `summary` of `finish` must be JSON that fits this schema:\n{schema}"
    return Task(
        name,
        context.secrets.hide(prompt),
        paragraphs(built_in, own_instructions) or engine.prompt("agent", name=name),
        settings.model_copy(update={"model": engine.options.get("model") or settings.model or options.model}),
        Policy(context.repository, view, scope, goal.spec, lambda: context.judge.roles(base, goal)),
        base,
        context.state.subject,
        sees_project=name != "arbiter",
        may_dispute=name == "coder",
        result=options.result,
        news=options.news,
    )


def _value(task: Task, turn: Turn) -> Any:
    try:
        return TypeAdapter(task.result).validate_json(turn.text) if task.result else None
    except ValidationError:
        raise Failed(f"The {task.agent} gave no result of the type that was asked for.") from None


def _prompt_file(context: Context, name: str) -> str:
    if not (file := context.settings.agent(name).prompt_file):
        return ""
    try:
        return decode((context.setup.home / file).read_bytes())
    except (OSError, UnicodeError) as error:
        raise UsageError(f"The prompt_file of the agent {name} cannot be read: {error}") from None


def apply(context: Context, turn: Turn) -> list[str]:
    """Returns the files that clash with what has changed since the agent looked. Then nothing is applied."""
    if not turn.patch:
        return []

    def merge() -> tuple[str, list[str]]:
        try:
            return context.head.merged(turn.patch).id, []
        except Conflict as conflict:
            return context.state.head, list(conflict.args)

    def show(result: tuple[str, list[str]]) -> Shown:
        return Shown(line=f"not applied: {listed(result[1])} changed meanwhile" if result[1] else "")

    inputs = [context.state.head, turn.patch]
    head, clashes = context.steps.step(
        "apply", inputs, merge, tuple[str, list[str]], show=show, effect=lambda _: "writes"
    )
    context.update(drafts={name: patch for name, patch in context.state.drafts.items() if patch != turn.patch})
    if not clashes:
        context.move_to(head, granted=turn.grants)
    return clashes


def inherit(context: Context, run_id: str) -> None:
    def load() -> Inherited:
        events = context.engine.history_of(run_id)
        return Inherited(left_by(events), [test for ended in of_kind(Ended, events)[-1:] for test in ended.written])

    inherited = context.steps.step(INHERIT, run_id, load, Inherited, show=lambda _: Shown(line=f"follows run {run_id}"))
    context.update(conversations=inherited.conversations | context.state.conversations)
    context.extend_goal(amendable=inherited.tests)


def disputed(context: Context, named: str) -> Disputed:
    def find() -> Disputed:
        inquiry = context.judge.inquiry(context.base, context.head, context.goal)
        name = function_of(named).rpartition("::")[2].partition("[")[0]
        known = [*inquiry.found.fresh, *inquiry.novelty.declared, *context.goal.suspects]
        fitting = (test for test in known if test.endswith(f"::{name}") and file_of(named) in (file_of(test), named))
        test = next(fitting, function_of(named))
        function = inquiry.found.functions.get(test) or inquiry.survey.functions.get(test)
        path = file_of(function.definition if function else test)
        text = context.head.text(path) if path in context.head and inquiry.change.is_test(path) else ""
        if not text or ("::" in test and f"def {name}" not in text):
            return Disputed()
        source = excerpts.source(excerpts.Wanted(path, text, [name]), 12_000)
        data = [other for other in _expected_values(context.head, path, source) if inquiry.change.is_test(other)]
        shown = [excerpts.whole(other, cut(context.head.text(other), 6000)) for other in data[:2]]
        source = context.secrets.hide("\n".join([source, *shown]))
        return Disputed(test, source, bool(under([test], inquiry.novelty.written)))

    return context.steps.step("disputed", [named, context.state.head], find, Disputed)


def _expected_values(tree: Tree, module: str, source: str) -> list[str]:
    """The snapshots of a test module, and the data files beside it that its source names."""
    folder, name = posixpath.split(module.removesuffix(".py"))
    data = (path for path in tree.under(folder or ".") if not path.endswith(".py"))
    return [path for path in data if f"__snapshots__/{name}" in path or posixpath.basename(path) in source]
