"""Tests that an agent has added, which are tried first and join the change only if they earn it."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..events import Edit, Patch
from ..judge.findings import Mutant
from ..project import form, pruning
from ..project.lines import Conflict, merge
from ..project.store import Tree
from ..worker.protocol import Outcome, file_of, function_of
from .context import Context

_ITS_OWN_FAULT = ("NameError", "SyntaxError", "UnboundLocalError", "ModuleNotFoundError", "")


@dataclass(frozen=True)
class Tried:
    test: str
    definition: str
    fails: bool = False
    passed_earlier: bool = False  # Where it fails now: on the base, or on one of the earlier attempts.
    kills: bool = False


class Proposal:
    def __init__(self, context: Context, patch: Patch, earlier: Sequence[str], mutants: list[Mutant]) -> None:
        """`earlier` are checkpoints of the run. Tests that skip, or that are broken themselves, are left out."""
        self._context, self._patch = context, patch
        self._landed: Patch = {}
        inputs = [context.state.head, patch, earlier]
        self._definitions, self.tried = context.steps.step(
            "examine", inputs, lambda: self._examine(earlier, mutants), tuple[list[str], list[Tried]]
        )

    def failing(self, tests: Collection[str]) -> list[str]:
        """Those of these tests that do not pass on the change as it is now."""

        def run() -> list[str]:
            outcome = self._trial(self._with(self._only(tests)), sorted(tests))
            passing = outcome.functions_having("passed") - outcome.functions_having("failed")
            ran = outcome.functions_having("passed", "failed", "skipped", "xfailed")
            return [
                test
                for test in sorted(tests)
                if test not in passing and (test in ran or file_of(test) in outcome.cases)
            ]

        inputs = [self._context.state.head, sorted(tests)]
        return self._context.steps.step("pins", inputs, run, list[str], effect=lambda _: "observes") if tests else []

    def keep(self, tests: Collection[str]) -> None:
        """From now on, exactly these of its tests are part of the change."""
        context = self._context

        def choose() -> tuple[Patch, str]:
            patch = self._only(tests)
            return patch, self._with(patch).id

        inputs = [context.state.head, sorted(tests)]
        self._landed, head = context.steps.step("keep", inputs, choose, tuple[Patch, str], effect=lambda _: "writes")
        context.move_to(head, granted=self._patch)

    def _examine(self, earlier: Sequence[str], mutants: list[Mutant]) -> tuple[list[str], list[Tried]]:
        context, tree = self._context, self._with(self._patch)
        before, after = (context.judge.inquiry(context.base, each, context.goal).found for each in (context.head, tree))
        tests = {test: after.functions[test].definition for test in after.new if test not in before.new}
        if not tests:
            return [], []
        outcome = self._trial(tree, list(tests), mutants)
        broken = {function_of(each.test) for each in outcome.failures if self._is_its_own_fault(each.kind, each.frames)}
        failing = [test for test in outcome.having("failed") if function_of(test) in tests.keys() - broken]
        regressed = self._passing_on([context.base, *map(context.store.tree, earlier)], tree, failing)
        killers = {function_of(trial.test) for trial in outcome.trials if trial.result == "killed"}
        failed, passed = set(map(function_of, failing)), outcome.functions_having("passed") - broken
        tried = [
            Tried(test, definition, test in failed, test in regressed, test in killers)
            for test, definition in tests.items()
            if test in failed or test in passed
        ]
        return list(tests.values()), tried

    def _is_its_own_fault(self, kind: str, frames: Sequence[object]) -> bool:
        return kind in _ITS_OWN_FAULT and all(getattr(frame, "path", "") in self._patch for frame in frames)

    def _passing_on(self, sources: list[Tree], tests: Tree, failing: list[str]) -> set[str]:
        found: set[str] = set()
        for source in sources:
            if pending := sorted(set(map(function_of, failing)) - found):
                outcome = self._trial(source.taking(self._context.goal.test_data, tests), pending)
                found |= {function_of(test) for test in failing if outcome.cases.get(test) == "passed"}
                found |= outcome.functions_having("passed") - outcome.functions_having("failed")
        return found

    def _trial(self, tree: Tree, tests: list[str], mutants: Sequence[Mutant] = ()) -> Outcome:
        context = self._context
        return context.judge.trial(context.base, tree, context.goal, tests, list(mutants))

    def _only(self, tests: Collection[str]) -> Patch:
        """The patch without its other tests."""
        store, wanted = self._context.store, {each.definition for each in self.tried if each.test in tests}
        patch = {}
        for path, edit in self._patch.items() if wanted else ():
            own = {place for place in self._definitions if file_of(place) == path}
            if not own - wanted:
                patch[path] = edit
            elif own & wanted:
                old, new = map(store.get, edit)
                unwanted = [place.partition("::")[2] for place in own - wanted]
                text = pruning.without(form.text_or_nothing(path, old), form.text_or_nothing(path, new), unwanted)
                patch[path] = Edit(edit.before, store.put(form.rewritten(path, new, text)))
        roles = self._context.judge.roles(self._context.base, self._context.goal)
        has_tests = {file_of(place) for place in self._definitions}
        return {path: edit for path, edit in patch.items() if path in has_tests or not roles.is_test_module(path)}

    def _with(self, patch: Patch) -> Tree:
        """The head, with this patch in place of what has landed of the proposal."""
        head, entries = self._context.head, {}
        for path, edit in self._patch.items():
            had, wanted = (each[path].after if path in each else edit.before for each in (self._landed, patch))
            entries[path] = wanted if not edit.before and had != wanted else head.entries.get(path)
            if edit.before:
                with contextlib.suppress(Conflict):
                    entries[path] = head.store.put(merge(head.store.get(had), head.read(path), head.store.get(wanted)))
        return head.having(entries)
