"""The session that the guards on passing tests share. Nearly always all its conditions pass together."""

import dataclasses
import re
from dataclasses import dataclass
from functools import cached_property

from ..worker.protocol import Failure, Job, Outcome, function_of, under
from . import alterations
from .change import Touched
from .findings import Mutant
from .inquiry import Inquiry

_WATCHED_SUSPECTS = 50
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__init_subclass__")


@dataclass(frozen=True)
class Probe:
    """The round is its control: only what passed there counts."""

    inquiry: Inquiry

    @cached_property
    def plain(self) -> Job:
        inquiry = self.inquiry
        return inquiry.selecting(asked=inquiry.goal.suspects[:_WATCHED_SUSPECTS], nearby=inquiry.change.nearby)

    @property
    def has_tests(self) -> bool:
        return bool(self.plain.forced or self.plain.asked or self.plain.nearby)

    @cached_property
    def passing_new_tests(self) -> list[str]:
        outcome = self.inquiry.round
        return under(
            sorted(outcome.functions_having("passed") - outcome.functions_having("failed")), self.inquiry.new_tests
        )

    @cached_property
    def new_functions(self) -> list[Touched]:
        return [each for each in self.inquiry.change.touched if each.new and not each.name.endswith(_CONSTRUCTORS)]

    @cached_property
    def mutants(self) -> list[Mutant]:
        return alterations.mutants(self.inquiry.change) if self.plain.forced or self.plain.asked else []

    @cached_property
    def watching(self) -> Job:
        change = self.inquiry.change
        tests = "".join(change.texts[path][1] for path in change.test_units)
        promised = sorted(set(re.findall(r"[A-Za-z_]\w*", self.inquiry.goal.text + tests)))
        return dataclasses.replace(self.plain, watch=True, promised=promised, traced=alterations.statements(change))

    @cached_property
    def together(self) -> Outcome:
        """In reverse, watched and disguised. Its first alteration is the emptied code, and the others are mutants."""
        tried = [alterations.emptied(self.new_functions), *(mutant.alteration for mutant in self.mutants)]
        job = dataclasses.replace(
            self.watching,
            reverse=True,
            disguise=True,
            alterations=tried if self.mutants or self.new_functions else [],
            alteration_seconds=self.inquiry.mutant_seconds,
        )
        return self.inquiry.run(job, "probing the tests")

    @cached_property
    def watched(self) -> Outcome:
        return self.inquiry.run(self.watching, "watching the tests") if self.troubles(self.together) else self.together

    def troubles(self, outcome: Outcome) -> list[Failure]:
        """The failures that the conditions of a session caused, as far as the round can tell."""
        control = self.inquiry.round
        passing, failing = control.functions_having("passed"), control.functions_having("failed")

        def counts(failure: Failure) -> bool:
            return function_of(failure.test) not in failing and (
                function_of(failure.test) in passing or failure.phase != "call"
            )

        return list(filter(counts, outcome.failures))
