"""The run that a workflow is given, and the steps that involve agents."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from ..agents import excerpts
from ..agents.conversation import Conversation, left_by
from ..agents.task import Task, Turn
from ..errors import Failed, UsageError
from ..runner.protocol import file_of, function_of, under
from ..text import cut, decode, listed
from ..verdict.change import altered_tests
from ..workspace import form
from ..workspace.policy import Scope, matches
from .judging import Judging

Writes = Literal["source", "tests", "new tests", "source and tests", "nothing"]

_USUAL: dict[str, Writes] = {"coder": "source", "tester": "tests"}
_REDO = "None of your last edits were applied, because {} changed in the meantime. Read it again and redo them."


@dataclasses.dataclass(frozen=True)
class _Inherited:
    conversations: dict[str, Conversation]
    tests: list[str]


class Run(Judging):
    """Every method that has an effect is a step: on resume it returns what it returned before."""

    def agent(
        self,
        name: str,
        prompt: str,
        *,
        instructions: str | None = None,
        writes: Writes | None = None,
        files: Iterable[str] = (),
        result: Any = None,
        model: str | None = None,
        purpose: str = "",
        fresh: bool = False,
        blind: bool = False,
        apply: bool = True,
    ) -> Turn:
        """One turn of an agent, which keeps its conversation unless `fresh`.

        `files` are paths that it may write whatever else `writes` allows. With `result`, a type, its answer is
        validated and returned as `Turn.value`. A `blind` agent does not see the run's changes to the source.
        Without `apply`, its patch stays off the disk until it is given to `run.apply`.
        """
        if not (name.isascii() and name.isprintable() and name.strip() and prompt.strip()):
            raise UsageError(f"run.agent needs a name in ASCII and a prompt, and got {name!r} and {cut(prompt, 40)!r}.")
        settings = self.settings.agent(name)
        writes = writes or _USUAL.get(name) or ("source and tests" if settings.writable else "nothing")
        if writes != "nothing":
            self._surveyed()
        globs = None if settings.writable is None else tuple(settings.writable)
        missing = tuple(self._steps.memory.get("missing", ()))
        scope = Scope("source" in writes, "tests" in writes, writes == "new tests", globs, tuple(files), missing)
        own = "\n\n".join(filter(None, [instructions, self._prompt_file(name)]))
        built_in = self._engine.instructions.get(name) if instructions is None else None
        if result:
            schema = json.dumps(TypeAdapter(result).json_schema())
            prompt += f"\n\nThe `summary` of `finish` must be JSON that fits this schema:\n{schema}"
        task = Task(
            name,
            self._secrets.hide(prompt),
            "\n\n".join(filter(None, [built_in, own])) or self._engine.instructions[""].format(name=name),
            settings.model_copy(update={"model": self._engine.options.get("model") or settings.model or model}),
            scope,
            purpose,
            hidden=tuple(path for path in self._tree.wanted if blind and not self._lab.is_test(path)),
            sees_project=name != "arbiter",
            may_dispute=name == "coder",
            result=result,
        )
        turn = self._turn(task, own, fresh=fresh)
        if apply and (conflicts := self.apply(turn)):
            turn = self._turn(dataclasses.replace(task, prompt=_REDO.format(listed(conflicts))), own, fresh=False)
            if conflicts := self.apply(turn):
                raise Failed(f"{listed(conflicts)} keeps changing under the {name}'s edits.")
        return turn

    def apply(self, turn: Turn) -> list[str]:
        """Writes a turn's patch, after a gate if it alters existing tests. Returns the files that conflict, if any."""
        if not turn.patch:
            return []

        def alterations() -> tuple[list[str], str]:
            altered = altered_tests(self._tree, self._lab.policy.roles, turn.patch)
            paths = set(map(file_of, set(altered) - set(under(altered, self._steps.memory.get("amendable", [])))))
            return altered, self._diff({path: change for path, change in turn.patch.items() if path in paths})

        altered, diff = self._steps.step("alterations", turn.patch, alterations, tuple[list[str], str])
        if diff:
            globs, prefix = self._engine.options.get("allow-test-changes", []), f"{self.home}/"
            allowed = all(matches(globs, path, path.removeprefix(prefix)) for path in map(file_of, altered))
            self._steps.gate(f"Accept this change to existing tests ({listed(altered)})?", diff, approved=allowed)
        self._extend_goal(retired=altered)
        return self._land("apply", turn.patch, lambda: turn.patch)

    def inherit(self, run_id: str) -> None:
        """Takes over an earlier run's conversations, and the right to amend the tests that it wrote."""

        def load() -> _Inherited:
            events = self._engine.history_of(run_id)
            results = [(event["name"], event["result"]) for event in events if event["kind"] == "step"]
            tests = [test for name, result in results if name == "inherit" for test in result["tests"]]
            written = [result["evidence"].get("written", []) for name, result in results if name == "final run"]
            return _Inherited(left_by(events), tests + (written[-1] if written else []))

        inherited = self._steps.step("inherit", run_id, load, _Inherited, describe=lambda _: f"follows run {run_id}")
        self._steps.memory.update({f"agent:{name}": each for name, each in inherited.conversations.items()})
        self._steps.memory["amendable"] = inherited.tests

    def forbid_stub(self, package: str) -> None:
        """Keeps agents from standing in for a package that is not installed."""
        self._steps.memory["missing"] = (*self._steps.memory.get("missing", ()), package)

    def test_source(self, test: str) -> tuple[str, str, bool]:
        """The full id of a test that an agent named (empty if there is none), its code, and whether it is new."""

        def find() -> tuple[str, str, bool]:
            path, name = file_of(test), function_of(test).rpartition("::")[2].partition("[")[0]
            known = [*self._lab.change().declared, *self._goal.suspects]
            full = next(
                (each for each in known if each.endswith(f"::{name}") and path in (file_of(each), test)),
                function_of(test),
            )
            path = file_of(full)
            known_file = path in self._tree.wanted or path in self._lab.policy.roles.suite.modules
            text = form.text_or_nothing(path, self._tree.read(path)) if known_file and self._lab.is_test(path) else ""
            if not text or ("::" in full and f"def {name}" not in text):
                return "", "", False
            code = self._secrets.hide(excerpts.source(path, text, [name], 12_000))
            return full, code, bool(under([full], self._lab.change().new_tests))

        return self._steps.step("test source", test, find, tuple[str, str, bool])

    def _turn(self, task: Task, own_instructions: str, *, fresh: bool) -> Turn:
        memory, key = self._steps.memory, f"agent:{task.agent}"
        conversation = Conversation() if fresh else memory.get(key, Conversation())
        # The built-in instructions and the model stay out of the key, so that a run resumes after either changes.
        inputs = [task.label, task.prompt, own_instructions, task.scope, fresh]
        taker = self._engine.external if task.settings.command and task.sees_project else self._engine.turns
        turn, memory[key] = taker.take(task, conversation, inputs)
        if turn.ending == "give_up" and not task.purpose:
            raise Failed(f"The {task.agent} gave up: {turn.text}")
        if task.scope.tests and not task.scope.source:
            self._lab.policy.roles.testers_files.update(turn.patch)
        try:
            return (
                dataclasses.replace(turn, value=TypeAdapter(task.result).validate_json(turn.text))
                if task.result
                else turn
            )
        except ValidationError:
            raise Failed(f"The {task.agent} gave no result of the type that was asked for.") from None

    def _prompt_file(self, name: str) -> str:
        if not (file := self.settings.agent(name).prompt_file):
            return ""
        try:
            return decode((self._lab.home / file).read_bytes())
        except (OSError, UnicodeError) as error:
            raise UsageError(f"The prompt_file of the agent {name} cannot be read: {error}") from None
