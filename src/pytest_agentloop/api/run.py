"""The run that a workflow is given."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..agents.task import Subject, Turn
from ..config import Settings
from ..errors import UsageError
from ..events import Fact, Handoff, Patch, Shown
from ..judge.findings import Finding, Mutant, Verdict
from ..judge.pipeline import STAGES
from ..text import nearest, paragraphs
from . import agents, delivery, files, judging, meanwhile
from .agents import Disputed, Writes
from .context import Context
from .proposal import Proposal

T = TypeVar("T")

MOST_BRANCHES = 1000


class Run:
    """Every method that has an effect is a step: on resume it returns what it returned before."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def id(self) -> str:
        return self._context.engine.run_id

    @property
    def settings(self) -> Settings:
        return self._context.settings

    @property
    def home(self) -> str:
        """pytest's root folder, relative to the git root like every path here."""
        return self._context.home

    @property
    def folder(self) -> Path:
        """A copy of the project with the change in it. What a `step` does to it joins the change."""
        return files.folder(self._context)

    @property
    def changed(self) -> bool:
        return self._context.state.head != self._context.state.origin.tree

    @property
    def attempts(self) -> int:
        return self._context.state.attempts

    def step(self, name: str, function: Callable[..., T], *args: Any) -> T:
        """Calls `function(*args)` once and records its result. Both must be JSON values."""
        return files.step(self._context, name, function, args)  # type: ignore[no-any-return]

    def parallel(self, *functions: Callable[[], Any], limit: int = 8) -> list[Any]:
        """Runs each function as a branch, at most `limit` at a time, and returns their results in order."""
        if limit < 1 or len(functions) > MOST_BRANCHES:
            raise UsageError(f"run.parallel takes at most {MOST_BRANCHES} functions, and a limit of at least 1.")
        return self._context.parallel(functions, limit)

    def gate(self, question: str, detail: str = "") -> bool:
        """Waits for a person. Returns True if they say yes, and raises Rejected if they say no."""
        hide = self._context.secrets.hide
        self._context.steps.gate(hide(question), hide(detail))
        meanwhile.catch_up(self._context)
        return True

    def note(self, line: str, *facts: Fact, text: str = "", next: str = "") -> None:
        """Adds a line to the timeline, with `text` under it, and facts to the report. `next` suggests a command."""
        judging.record(self._context, line, list(facts), text=text, next=next)

    def handoff(self, name: str, content: str | Patch) -> None:
        """Keeps a text, or a patch, as a file with the results."""
        if not re.fullmatch(r"[\w.-]+--[\w.-]+\.(md|patch)", name):
            raise UsageError(f"A handoff is named like from-to-to--subject.md or .patch, not {name!r}.")
        context = self._context

        def show(_: None) -> Shown:
            return Shown(
                handoff=Handoff(
                    name, context.secrets.hide(content) if isinstance(content, str) else context.diff(content)
                )
            )

        context.steps.step("handoff", [name, content], lambda: None, None, show=show)

    def read(self, path: str) -> str | None:
        """A text file as the change has it, or None if there is none."""
        return files.read(self._context, path)

    def names(self, folder: str) -> list[str]:
        return files.names(self._context, folder)

    def write(self, path: str, text: str) -> None:
        """Writes a file as part of the run's change, keeping its encoding and line ends."""
        files.write(self._context, path, text)

    def diff(self) -> str:
        """The change that has not been delivered yet."""
        return self._context.diff(self._context.base.patch_to(self._context.head))

    def checkpoint(self) -> str:
        """A name for the source as it is now, whatever the testers have written."""
        return self._context.head.taking(self._context.state.goal.test_data, self._context.base).id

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
        fresh: bool = False,
        blind: bool = False,
        after: str = "",
        news: Callable[[], str] = str,
        apply: bool = True,
    ) -> Turn:
        """One turn of an agent. It keeps its conversation or, having none, continues a copy of that of `after`.

        `files` are paths that it may write whatever else `writes` allows. With `result`, a type, its answer is
        validated and returned as `Turn.value`. A `blind` agent does not see the run's changes to the source.
        `news` is called before each request, and text that the agent has not had yet joins that request.
        Without `apply`, its patch stays out of the change until it is given to `run.apply`.
        """
        context, files = self._context, tuple(files)
        options = agents.Options(instructions, writes, files, result, model, fresh, blind, after, news)
        turn = agents.take_turn(context, name, prompt, options)
        if apply and not self.apply(turn):
            context.move_to(context.state.head, vouched=set(files).intersection(turn.patch))
            if any(path in context.base and path not in files for path in turn.grants):
                judging.judge(context, [judging.OLD_TESTS])
        return turn

    def apply(self, turn: Turn) -> list[str]:
        """Adds a turn's patch to the change. Returns the files that clash, and then adds nothing."""
        return agents.apply(self._context, turn)

    def propose(self, turn: Turn, earlier: Sequence[str] = (), mutants: Sequence[Mutant] = ()) -> Proposal:
        """Tries the tests of a turn that was not applied: on the change, the base, these checkpoints and mutants."""
        return Proposal(self._context, turn.patch, earlier, list(mutants))

    def inherit(self, run_id: str) -> None:
        """Takes over an earlier run's conversations, and the right to amend the tests that it wrote."""
        agents.inherit(self._context, run_id)

    def disputed(self, test: str) -> Disputed:
        """Finds a test that an agent has named."""
        return agents.disputed(self._context, test)

    def forbid_stub(self, package: str) -> None:
        """Keeps agents from standing in for a package that is not installed."""
        self._context.update(missing=[*self._context.state.missing, package])

    def aim(self, text: str, *, fixing: bool = False) -> None:
        """Says what the work is about: first the spec, then any contract.

        Agents are shown the code that it names, and guards accept what it promises. With `fixing`, the text is about
        tests that failed before the run, which are the work itself.
        """
        context, goal = self._context, self._context.state.goal
        if fixing:
            context.update(subject=Subject(text, tuple(goal.suspects)))
            context.update_goal(contract=text, fixing=True)
        elif goal.spec:
            context.update_goal(contract=paragraphs(goal.contract, text))
        else:
            context.update(subject=Subject(text))
            context.update_goal(spec=text)

    def claim(self, text: str) -> None:
        """Notes a tester's lines on which tests cover which requirement."""
        self._context.update_goal(claims=paragraphs(self._context.state.goal.claims, text))

    def require_tests(self) -> None:
        """From now on, the change is green only if a new test fails without it."""
        self._context.update_goal(needs_tests=True)

    def survey(self) -> None:
        """Collects the untouched tree. Every step that needs this does it; call it to have it done early."""
        judging.survey(self._context)

    def judge(self, *stages: str) -> Verdict:
        """Runs these stages, or all, as far as they have not passed on exactly this change."""
        for stage in set(stages) - set(STAGES):
            raise UsageError(f"The judge has no stage {stage!r}. {nearest(stage, STAGES)}")
        return judging.judge(self._context, [stage for stage in STAGES if stage in stages or not stages])

    def red_check(self) -> Verdict:
        """The new tests against the untouched source. It passes if they fail."""
        self.require_tests()
        return self.judge(judging.RED_CHECK)

    def round(self) -> Verdict:
        """The new tests, earlier failures and the tests nearest to the change."""
        return self.judge(judging.ROUND)

    def checks(self) -> Verdict:
        """The project's `checks` commands."""
        return self.judge(judging.CHECKS)

    def proof(self) -> Verdict:
        """The guards on tests that pass: order, gaming, emptied code and mutants."""
        return self.judge(judging.PROOF)

    def tests(self, *only: str) -> Verdict:
        """The user's own pytest command in a fresh process or, with paths or test ids, only those tests."""
        return judging.tests(self._context, only)

    def look_ahead(self) -> None:
        """Starts the final run in the background, in case the change stays as it is."""
        judging.look_ahead(self._context)

    def accept(self, findings: list[Finding]) -> None:
        """Exactly these findings no longer stand in the way."""
        judging.accept(self._context, findings)

    def attempt(self, number: int, verdict: Verdict) -> None:
        """Ranks the change as it stands. A run that fails keeps and shows its best attempt."""
        judging.attempt(self._context, number, verdict)

    def commit(self, message: str) -> str | None:
        """Delivers the change as a commit, once every stage has passed on it. Raises Refuted if one does not."""
        return delivery.commit_change(self._context, message)

    def step_aside(self) -> None:
        """There was nothing to do, so the run shows only pytest's own output and leaves no results."""
        self._context.update(is_idle=True)
