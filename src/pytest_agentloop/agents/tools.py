"""The agents' tools. Each is a schema for the model and one call on a desk."""

import contextlib
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..config import explain
from ..events import Patch
from ..models.protocol import Block
from ..project.draft import Draft
from ..project.policy import Forbidden, Refused
from ..text import cut, encodable, headline, listed
from . import excerpts

RESULT_BYTES = 60_000
_OUTPUT_BYTES = 12_000
_FOUND_LINES = 400


@dataclass(frozen=True)
class Desk:
    """`shell` runs a command, given `keep` and `base`. `accept` may refuse a call that ends the turn, by raising."""

    draft: Draft
    offered: list[str]
    shell: Callable[[str, bool, bool], str]
    accept: Callable[["Tool"], None]


class Tool(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def use(self, desk: Desk, room: int) -> str:
        """The tools that end a turn do nothing else."""
        desk.accept(self)
        return "OK"


class ReadFile(Tool):
    """Read a file, or `lines` of it from `line` on, or list a folder. With `name`, read that function, class or Class.method, from this file or from anywhere in this folder."""  # noqa: E501

    path: str
    line: int = 1
    lines: int = 100_000
    name: str = Field(default="", max_length=200)

    def use(self, desk: Desk, room: int) -> str:
        if self.name:
            return cut(self._definitions(desk.draft), room)
        everything = desk.draft.read(self.path).removesuffix("\n").split("\n")
        first, shown = max(self.line, 1), list[str]()
        for text in everything[first - 1 : first - 1 + max(self.lines, 1)]:
            text = cut(text, 2000)
            room -= len(text) + 1
            if room < 0 and shown:
                break
            shown.append(text)
        if len(shown) < len(everything):
            shown.append(f"[lines {first}-{first + len(shown) - 1} of {len(everything)}]")
        return "\n".join(shown)

    def _definitions(self, draft: Draft) -> str:
        pattern = rf"\b(def|class) {re.escape(re.split(r'[.:]', self.name)[-1])}\b"
        paths = dict.fromkeys(hit.path for hit in draft.search(pattern, self.path, most=20))
        found = []
        for path in paths:
            with contextlib.suppress(Refused, ValueError):
                found += excerpts.named(path, draft.read(path), self.name)
        if not found:
            raise Refused(f"{self.path} defines no {self.name}. Use search.")
        return "\n\n".join(found)


class Search(Tool):
    """Find the lines that match a regular expression, each with `context` lines around it (2 unless given)."""

    pattern: str = Field(max_length=2000)
    path: str = "."
    context: int = 2

    def use(self, desk: Desk, room: int) -> str:
        hits = desk.draft.search(self.pattern, self.path, context=min(max(self.context, 0), 100), most=_FOUND_LINES + 1)
        lines = []
        for path, group in itertools.groupby(hits[:_FOUND_LINES], key=lambda hit: hit.path):
            lines += [path, *(f"{hit.line}: {cut(hit.text, 200)}" for hit in group)]
        if len(hits) > _FOUND_LINES:
            lines.append("[more matches: narrow the pattern or the path, or ask for less context]")
        return cut("\n".join(lines), room) or "No matches."


class Run(Tool):
    """Run a shell command at the repository's root, in a private copy that has your edits so far, with the project's Python on PATH. Each command starts afresh: what it changes is dropped, unless `keep` makes that part of your edits. With `base`, it runs on the code as it was before this work began, with none of your files."""  # noqa: E501

    command: str = Field(max_length=100_000, pattern=r"^[^\x00]*$")
    keep: bool = False
    base: bool = False

    def use(self, desk: Desk, room: int) -> str:
        return cut(desk.shell(self.command, self.keep, self.base), max(min(room, _OUTPUT_BYTES), 1000))


class WriteFile(Tool):
    """Create a file, or replace all of one."""

    path: str
    content: str

    def use(self, desk: Desk, room: int) -> str:
        desk.draft.write(self.path, self.content)
        return "OK"


class AppendFile(WriteFile):
    """Add text at the end of a file."""

    def use(self, desk: Desk, room: int) -> str:
        desk.draft.append(self.path, self.content)
        return "OK"


class EditFile(Tool):
    """Replace `old`, which must occur exactly once, with `new`."""

    path: str
    old: str
    new: str

    def use(self, desk: Desk, room: int) -> str:
        desk.draft.edit(self.path, self.old, self.new)
        return "OK"


class DeleteFile(Tool):
    """Delete a file."""

    path: str

    def use(self, desk: Desk, room: int) -> str:
        desk.draft.delete(self.path)
        return "OK"


class MoveFile(Tool):
    """Move a file."""

    path: str
    to: str

    def use(self, desk: Desk, room: int) -> str:
        desk.draft.move(self.path, self.to)
        return "OK"


class Finish(Tool):
    """End your turn. Send it in the same reply as your last edits."""

    summary: str


class Dispute(Tool):
    """Coder only: a test, or a rejection of your code, contradicts the spec. Ends your turn."""

    test: str
    reason: str


class GiveUp(Tool):
    """The task cannot be done honestly. Stops the run."""

    reason: str


class Rule(Tool):
    """Give your ruling."""

    test_is_wrong: bool
    reason: str


TOOLS: dict[str, type[Tool]] = {
    "read_file": ReadFile,
    "search": Search,
    "run": Run,
    "write_file": WriteFile,
    "append_file": AppendFile,
    "edit_file": EditFile,
    "delete_file": DeleteFile,
    "move_file": MoveFile,
    "finish": Finish,
    "dispute": Dispute,
    "give_up": GiveUp,
    "rule": Rule,
}
ENDINGS = ("finish", "dispute", "give_up", "rule")


@cache
def schema(name: str) -> dict[str, Any]:
    full = TOOLS[name].model_json_schema()
    properties = {key: {"type": value["type"]} for key, value in full["properties"].items()}
    inputs = {"type": "object", "properties": properties, "required": full["required"]}
    return {"name": name, "description": full["description"], "input_schema": inputs}


@dataclass(frozen=True)
class Used:
    """What some calls did. `ending` is the name of the call that ended the turn, if one did."""

    results: list[Block] = field(default_factory=list)
    patch: Patch = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    forbidden: dict[str, str] = field(default_factory=dict)
    ending: str = ""
    said: dict[str, Any] = field(default_factory=dict)


def batches(calls: list[Block]) -> list[list[Block]]:
    """In the order that they run. A command ends its batch, so that it is recorded as soon as it has run."""
    found: list[list[Block]] = [[]]
    for call in sorted(calls, key=lambda call: call["name"] in ENDINGS):
        found[-1].append(call)
        if call["name"] == "run":
            found.append([])
    return [batch for batch in found if batch]


def use(calls: list[Block], desk: Desk, room: int) -> Used:
    """`room` bounds the results together."""
    results, log, errors, forbidden = [], [], list[str](), {}
    ending, said = "", dict[str, Any]()
    for call in calls:
        result = {"type": "tool_result", "tool_use_id": call["id"]}
        try:
            tool = _tool(call, desk, room)
            if errors and isinstance(tool, Finish):
                raise Refused(NOT_FINISHED)
            text = tool.use(desk, min(RESULT_BYTES, room)) or "(empty)"
            if call["name"] in ENDINGS and ending in ("", "finish"):
                ending, said = call["name"], tool.model_dump()
        except (Refused, ValueError) as problem:
            text, result["is_error"] = cut(str(problem), 2500), True
            errors.append(text)
            if isinstance(problem, Forbidden):
                forbidden[problem.path] = text
        room -= len(text)
        results.append({**result, "content": encodable(text)})
        log.append(_logged(call))
    return Used(results, desk.draft.patch, log, errors, forbidden, ending, said)


NOT_FINISHED = "Not finished, as a call failed. The other edits are kept: mend that one, then finish."


def _tool(call: Block, desk: Desk, room: int) -> Tool:
    if call["name"] not in desk.offered:
        raise Refused(f"There is no tool {call['name']}. There are: {listed(desk.offered, 20)}.")
    try:
        tool = TOOLS[call["name"]].model_validate(call.get("input"))
    except ValidationError as problem:
        raise Refused(f"Bad input for {call['name']}:\n{explain(problem)}") from None
    if room <= 0 and isinstance(tool, ReadFile | Search):
        raise Refused("This reply has read as much as fits. Ask again.")
    return tool


def _logged(call: Block) -> str:
    inputs = call["input"] if isinstance(call.get("input"), dict) else {}
    subject = inputs.get("command") or inputs.get("pattern") or inputs.get("name") or inputs.get("path") or ""
    return f"{call['name']} {headline(' '.join(str(subject).split()), 120)}".strip()
