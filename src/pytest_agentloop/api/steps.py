"""The steps of a run that involve neither agents nor tests."""

import dataclasses
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..config import Settings
from ..errors import Failed, UsageError
from ..text import listed
from ..verdict.findings import Goal
from ..workspace import files, form
from ..workspace.files import Change, Patch
from ..workspace.tree import Landed
from .engine import Engine

T = TypeVar("T")

MOST_BRANCHES = 1000


class Basics:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._lab = engine, engine.lab
        self._steps, self._tree, self._secrets = engine.lab.steps, engine.lab.tree, engine.lab.secrets

    @property
    def id(self) -> str:
        return self._engine.run_id

    @property
    def settings(self) -> Settings:
        return self._lab.settings

    @property
    def home(self) -> str:
        """pytest's root folder, relative to the git root like every path here."""
        return self._lab.home.relative_to(self._tree.root).as_posix()

    def step(self, name: str, function: Callable[..., T], *args: Any) -> T:
        """Calls `function(*args)` once and records its result. Both must be JSON values."""

        def call() -> Any:
            try:
                json.dumps(result := function(*args))
            except TypeError as error:
                if "JSON serializable" not in str(error):
                    raise
                raise UsageError(f"The result of the step {name!r} must be a JSON value: {error}") from None
            return self._secrets.hide_all(result)

        return self._steps.step(f"step:{name}", args, call, object, describe=lambda _: name)  # type: ignore[return-value]

    def parallel(self, *functions: Callable[[], Any], limit: int = 8) -> list[Any]:
        """Runs each function as a branch, at most `limit` at a time, and returns their results in order."""
        if limit < 1 or len(functions) > MOST_BRANCHES:
            raise UsageError(f"run.parallel takes at most {MOST_BRANCHES} functions, and a limit of at least 1.")
        return self._steps.parallel(functions, limit)

    def gate(self, question: str, detail: str = "") -> bool:
        """Waits for a person. Returns True if they say yes, and raises Rejected if they say no."""
        self._steps.gate(self._secrets.hide(question), self._secrets.hide(detail))
        return True

    def note(self, line: str, **evidence: Any) -> None:
        """Adds a line to the timeline, and facts to the report."""
        result = self._secrets.hide_all({"line": line, "evidence": evidence})
        self._steps.step("note", result, lambda: result, object, describe=lambda _: result["line"])

    def handoff(self, name: str, content: str | Patch) -> None:
        """Keeps a text, or a patch, as a file with the results."""
        if not re.fullmatch(r"[\w.-]+--[\w.-]+\.(md|patch)", name):
            raise UsageError(f"A handoff is named like from-to-to--subject.md or .patch, not {name!r}.")

        def record() -> dict[str, str]:
            text = content if isinstance(content, str) else self._diff(content)
            return {"name": name, "text": self._secrets.hide(text)}

        self._steps.step("handoff", [name, content], record, object)

    def read(self, path: str) -> str | None:
        """A text file as it was when this step first ran, or None if there is none."""

        def read() -> str | None:
            file = files.read((self._tree.root / self._inside(path)).resolve())
            try:
                return self._secrets.hide(form.text(path, file)) if file else None
            except ValueError as error:
                raise UsageError(str(error)) from None

        return self._steps.step("read", path, read, str | None)  # type: ignore[arg-type]

    def names(self, folder: str) -> list[str]:
        """The names in a folder."""
        root = self._tree.root
        return self._steps.step(
            "names", folder, lambda: sorted(p.name for p in (root / self._inside(folder)).glob("*")), list[str]
        )

    def write(self, path: str, text: str) -> None:
        """Writes a file as part of the run's change, keeping its encoding and line ends."""

        def patch() -> Patch:
            name = self._inside(path)
            old = self._tree.read(name)
            new = form.rewritten(name, old, self._secrets.reveal(text, within=form.text_or_nothing(name, old)))
            return {name: Change(self._tree.store.put(old), self._tree.store.put(new))}

        if self._land("write", [path, text], patch):
            raise Failed(f"{path} changed while it was being written.")

    def diff(self) -> str:
        """The run's uncommitted change."""
        return self._steps.step("diff", None, lambda: self._diff(self._tree.stored()), str)

    @property
    def _goal(self) -> Goal:
        return self._steps.memory.get("goal") or Goal()

    def _extend_goal(self, **lists: list[str]) -> None:
        grown: dict[str, Any] = {name: sorted({*getattr(self._goal, name), *more}) for name, more in lists.items()}
        self._steps.memory["goal"] = dataclasses.replace(self._goal, **grown)

    def _land(self, name: str, inputs: object, patch: Callable[[], Patch]) -> list[str]:
        def line(landed: Landed) -> str:
            return f"not applied: {listed(landed.conflicts)} changed meanwhile" if landed.conflicts else ""

        landed = self._steps.step(
            name, inputs, lambda: self._tree.apply(patch()), Landed, describe=line, effect="writes"
        )
        self._tree.expect(landed)
        return landed.conflicts

    def _diff(self, patch: Patch) -> str:
        return self._secrets.hide(self._tree.diff(patch).decode(errors="surrogateescape"))

    def _inside(self, path: str) -> str:
        full = (self._tree.root / path).resolve()
        if not full.is_relative_to(self._tree.root) or ".git" in full.relative_to(self._tree.root).parts:
            raise UsageError(f"{path} is outside the project.")
        return full.relative_to(self._tree.root).as_posix()
