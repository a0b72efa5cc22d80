"""The steps by which a workflow itself reads and writes files, and runs its own functions."""

import json
import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..events import Patch, Shown
from ..project import files, form, policy
from ..project.files import File
from .context import Context


def step(context: Context, name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """What the function does to `run.folder` joins the change."""

    def call() -> tuple[Any, Patch]:
        for result in context.steps.carried(f"step:{name}"):
            return result, {}
        if context.sandboxes.has_folder(branch):
            context.sandboxes.folder(context.head, branch)
        result = function(*args)
        try:
            json.dumps(result)
        except (TypeError, ValueError) as error:
            raise UsageError(f"The result of the step {name!r} must be a JSON value: {error}") from None
        return context.secrets.hide_all(result), context.sandboxes.edits_in_folder(branch)

    branch = context.state.branch
    result, patch = context.steps.step(f"step:{name}", args, call, tuple[Any, Patch], show=lambda _: Shown(line=name))
    if patch:
        context.move_to(context.head.having({path: edit.after for path, edit in patch.items()}).id, vouched=patch)
    return result


def folder(context: Context) -> Path:
    return context.sandboxes.folder(context.head, context.state.branch, keep_edits=True).root


def read(context: Context, name: str) -> str | None:
    def look() -> str | None:
        file = _file(context, _inside(context, name))
        try:
            return context.secrets.hide(form.text(name, file)) if file else None
        except ValueError as error:
            raise UsageError(str(error)) from None

    return context.steps.step("read", name, look, str | None)


def names(context: Context, name: str) -> list[str]:
    def look() -> list[str]:
        path = _inside(context, name)
        found = {posixpath.relpath(other, path).partition("/")[0] for other in context.head.under(path)}
        on_disk = [posixpath.normpath(f"{path}/{each.name}") for each in (context.repository.root / path).glob("*")]
        return sorted(found.union(map(posixpath.basename, context.repository.ignores(on_disk))))

    return context.steps.step("names", name, look, list[str])


def write(context: Context, name: str, text: str) -> None:
    def put() -> tuple[str, str]:
        path = _inside(context, name)
        old = _file(context, path)
        try:
            new = form.rewritten(path, old, context.secrets.reveal(text, within=form.text_or_nothing(path, old)))
        except ValueError as error:
            raise UsageError(str(error)) from None
        return path, context.head.having({path: context.store.put(new)}).id

    inputs = [name, text, context.state.head]
    path, head = context.steps.step("write", inputs, put, tuple[str, str], effect=lambda _: "writes")
    context.move_to(head, vouched=[path])


def _file(context: Context, path: str) -> File | None:
    """No tree has the files that git ignores."""
    if path in context.head or not context.repository.ignores([path]):
        return context.head.read(path)
    return files.read((context.repository.root / path).resolve())


def _inside(context: Context, name: str) -> str:
    try:
        return policy.spelled(context.repository.root, context.head, name)
    except policy.Refused as refusal:
        raise UsageError(str(refusal)) from None
