"""Why a run's verdict can be believed, in words that every report shares."""

import re
from dataclasses import dataclass
from typing import Any

from ..kernel.journal import Event
from ..runner.protocol import function_of
from ..text import count, headline, listed, mentions

_REQUIREMENT = re.compile(r"^[\s*`|-]*(R\d+)\b[*`]*[\s*:.)|-]*(.*)$", re.MULTILINE)
_GATHERED = ("flaky", "dispute", "covers", "held_out")


@dataclass(frozen=True)
class Requirement:
    text: str
    tests: list[str]


class Evidence:
    def __init__(self, events: list[Event]) -> None:
        self._latest: dict[str, Any] = {}
        self._all: dict[str, list[Any]] = {name: [] for name in _GATHERED}
        self.handoffs: dict[str, str] = {}
        self._spec = str(events[0]["request"]["args"].get("spec", ""))
        for event in events:
            result = event.get("result")
            if event.get("name") == "handoff":
                self.handoffs[event["result"]["name"]] = event["result"]["text"]
            elif isinstance(result, dict) and not event["name"].startswith("step:"):
                for name, value in result.get("evidence", {}).items():
                    self._latest[name] = value
                    self._all.get(name, []).append(value)

    @property
    def tests(self) -> list[tuple[str, str, str]]:
        """Each new test, with its outcome before the change and after it."""
        red, green = self._latest.get("red", {}), self._latest.get("green", [])
        names = dict.fromkeys([*red, *map(function_of, green)])
        return [(name, red.get(name, "written later"), "passed" if name in green else "not passed") for name in names]

    @property
    def requirements(self) -> list[Requirement]:
        """The planner numbers them, and the tester says which tests cover each."""
        names = [name for name, _, _ in self.tests]
        stated = dict(_REQUIREMENT.findall(self.handoffs.get("planner-to-coder--contract.md", "")))
        if not stated:
            return [Requirement(headline(self._spec, 300), names)] if self._spec and names else []
        claims = "\n".join(self._all["covers"]).split("\n")

        def covering(label: str) -> list[str]:
            lines = " ".join(line for line in claims if mentions(line, label))
            return [name for name in names if any(mentions(lines, part) for part in name.split("::")[-1:])]

        return [Requirement(f"{label}: {text}", covering(label)) for label, text in stated.items()]

    @property
    def disputes(self) -> list[dict[str, Any]]:
        return self._all["dispute"]

    @property
    def survivors(self) -> list[str]:
        return list(self._latest.get("mutants", [0, []])[1])

    def facts(self) -> list[tuple[str, str]]:
        get, facts = self._latest.get, []
        if red := get("red"):
            failing = sum(result not in ("passed", "skipped") for result in red.values())
            facts.append(("red check", f"{failing} of {count(len(red), 'new test')} failed on the untouched source"))
        if census := get("census"):
            facts.append(("suite", f"{count(census[0], 'test')} before, {census[1]} in the final run"))
        if get("watched"):
            guards = ["no sign of gaming", *["passed in reverse order"] * bool(get("reordered"))]
            facts.append(
                (
                    "guards",
                    ", ".join(guards + [f"failed with {listed(get('emptied', []))} emptied"] * bool(get("emptied"))),
                )
            )
        facts += [("held out", text) for text in self._all["held_out"]]
        if (mutants := get("mutants")) and any(mutants):
            killed, survivors, untried = mutants
            text = f"{killed} killed, {len(survivors)} surviving" + f", {untried} not tried in time" * bool(untried)
            facts.append(("mutants", text + (f"; {get('strengthened')}" if get("strengthened") else "")))
        lists = {
            "checks": get("checks"),
            "disputes": [f"{each['test']} {'was wrong' if each['wrong'] else 'stood'}" for each in self.disputes],
            "flaky": dict.fromkeys(test for tests in self._all["flaky"] for test in tests),
            "failed before too": get("excused"),
        }
        facts += [(label, listed(names, 20)) for label, names in lists.items() if names]
        if files := get("uncommitted"):
            facts.append(("uncommitted", f"your uncommitted files were part of what was tested: {listed(files)}"))
        return facts
