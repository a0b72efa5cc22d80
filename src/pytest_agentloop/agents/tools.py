"""The agents' tools. Each is a schema for the model and one call on a draft."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..config import explain
from ..text import cut, encodable, listed
from ..workspace.draft import Draft
from ..workspace.files import Patch
from ..workspace.policy import Refused
from .model import Block

RESULT_BYTES = 24_000
_MATCHES = 60


class Tool(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def use(self, draft: Draft, room: int) -> str:
        """The tools that end a turn do nothing else."""
        return "OK"


class ReadFile(Tool):
    """Read a file from `line` on, or list a folder."""

    path: str
    line: int = 1
    lines: int = 400

    def use(self, draft: Draft, room: int) -> str:
        everything = draft.read(self.path).removesuffix("\n").split("\n")
        first, shown = max(self.line, 1), list[str]()
        for text in everything[first - 1 : first - 1 + max(self.lines, 1)]:
            text = cut(text, 2000)
            room -= len(text) + 1
            if room < 0 and shown:
                break
            shown.append(text)
        whole = len(shown) == len(everything)
        return "\n".join(shown + [f"[lines {first}-{first + len(shown) - 1} of {len(everything)}]"] * (not whole))


class Search(Tool):
    """Find the lines that match a regular expression."""

    pattern: str = Field(max_length=2000)
    path: str = "."

    def use(self, draft: Draft, room: int) -> str:
        hits = [
            f"{path}:{line}: {cut(text, 200)}"
            for path, line, text in draft.search(self.pattern, self.path, _MATCHES + 1)
        ]
        more = ["[more matches: narrow the pattern or the path]"] * (len(hits) > _MATCHES)
        return cut("\n".join(hits[:_MATCHES] + more), room) or "No matches."


class WriteFile(Tool):
    """Create a file, or replace all of one."""

    path: str
    content: str

    def use(self, draft: Draft, room: int) -> str:
        draft.write(self.path, self.content)
        return "OK"


class AppendFile(WriteFile):
    """Add text at the end of a file."""

    def use(self, draft: Draft, room: int) -> str:
        draft.append(self.path, self.content)
        return "OK"


class EditFile(Tool):
    """Replace `old`, which must occur exactly once, with `new`."""

    path: str
    old: str
    new: str

    def use(self, draft: Draft, room: int) -> str:
        draft.edit(self.path, self.old, self.new)
        return "OK"


class DeleteFile(Tool):
    """Delete a file."""

    path: str

    def use(self, draft: Draft, room: int) -> str:
        draft.delete(self.path)
        return "OK"


class MoveFile(Tool):
    """Move a file."""

    path: str
    to: str

    def use(self, draft: Draft, room: int) -> str:
        draft.move(self.path, self.to)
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
# Every agent that sees the project gets the same tools, so that all share one cached prefix.
PROJECT_TOOLS = tuple(name for name in TOOLS if name != "rule")


@cache
def schema(name: str) -> dict[str, Any]:
    full = TOOLS[name].model_json_schema()
    properties = {key: {"type": value["type"]} for key, value in full["properties"].items()}
    inputs = {"type": "object", "properties": properties, "required": full["required"]}
    return {"name": name, "description": full["description"], "input_schema": inputs}


@dataclass(frozen=True)
class Used:
    """What one reply's calls did. `ending` is the name of the call that ended the turn, if one did."""

    results: list[Block]
    patch: Patch
    calls: list[str]
    ending: str = ""
    said: dict[str, Any] = field(default_factory=dict)


def use(calls: list[Block], draft: Draft, offered: list[str], room: int, accept: Callable[[str, Tool], None]) -> Used:
    """`room` bounds the results together. `accept` may refuse an ending, by raising."""
    results, log, ending, said = [], [], "", dict[str, Any]()
    failed = False
    for call in sorted(calls, key=lambda call: call["name"] in ENDINGS):
        name, inputs, error = call["name"], call.get("input"), False
        try:
            if name not in offered:
                raise Refused(f"There is no tool {name}. There are: {listed(offered, 20)}.")
            tool = TOOLS[name].model_validate(inputs)
            if name in ENDINGS:
                if failed and name == "finish":
                    raise Refused(
                        "Not finished, as a call failed. The other edits are kept: mend that one, then finish."
                    )
                accept(name, tool)
                ending, said = (name, tool.model_dump()) if ending in ("", "finish") else (ending, said)
            elif room <= 0 and isinstance(tool, ReadFile | Search):
                raise Refused("This reply has read as much as fits. Ask again.")
            text = tool.use(draft, min(RESULT_BYTES, room)) or "(empty)"
        except ValidationError as problem:
            text, error = f"Bad input for {name}:\n{explain(problem)}", True
        except (Refused, ValueError, PermissionError) as problem:
            text, error = cut(str(problem), 2500), True
        failed |= error
        room -= len(text)
        results.append({"type": "tool_result", "tool_use_id": call["id"], "content": encodable(text)})
        if error:
            results[-1]["is_error"] = True
        subject = (inputs.get("pattern") or inputs.get("path") or "") if isinstance(inputs, dict) else ""
        log.append(f"{name} {cut(str(subject), 120)}".strip() + (f": {cut(text, 200)}" if error else ""))
    return Used(results, draft.patch, log, ending, said)
