"""The planner numbers the requirements, and the tester says which tests cover each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ..worker.protocol import file_of

_STATED = re.compile(r"^[ \t*`|-]*(R\d+)\b[*`]*(?: \([^)\n]*\))?[ \t*]*[:.)|-][ \t*]*(\S.*)$", re.MULTILINE)
_CLAIMED = re.compile(r"((?:\bR\d+\b[ \t*`,/&+-]*(?:and )?)+)(?:\([^)\n]*\))?[*`]*[:|]((?:(?!\bR\d+[*`]*:).)*)")
_NONE = re.compile(r"\W*none\b\W*(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Requirements:
    contract: str
    claims: str

    @cached_property
    def stated(self) -> dict[str, str]:
        return dict(_STATED.findall(self.contract))

    @cached_property
    def _claimed(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {label: [] for label in self.stated}
        for labels, claim in _CLAIMED.findall(self.claims):
            spans = re.findall(r"R(\d{1,3})-R(\d{1,3})", labels)
            between = [f"R{number}" for first, last in spans for number in range(int(first) + 1, int(last))]
            for label in re.findall(r"R\d+", labels) + between:
                found.get(label, []).append(claim)
        return found

    def excuse(self, label: str) -> str | None:
        """Why the tester says that no test can show it, if it does."""
        said = (_NONE.match(claim) for claim in reversed(self._claimed[label]))
        return next((match[1].strip() or "no reason given" for match in said if match), None)

    def covering(self, label: str, tests: Iterable[str]) -> list[str]:
        """A claim names a test function, its class, or a file as a whole."""
        text = " ".join(claim for claim in self._claimed[label] if not _NONE.match(claim))
        files = set(re.findall(r"[\w/.-]+\.\w+(?!\w|::)", text))
        names = set(re.findall(r"(?<![\w/])\w+(?![\w/]|::|\.\w)", text))
        if not text:
            return []
        tests = list(tests)
        by_name = [test for test in tests if not names.isdisjoint(test.split("::")[1:])]
        return by_name or [
            test for test in tests if file_of(test) in files and not any("test" in name for name in names)
        ]

    def naming(self, tests: Iterable[str]) -> list[str]:
        """A few of these tests for each requirement that names any."""
        return [test for label in self.stated for test in self.covering(label, tests)[:5]]
