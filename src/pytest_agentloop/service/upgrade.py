"""Migrates a run of journal format 1, whose changes are in the checkout, so that it can be resumed or cancelled.

Those changes become a delivery that has yet to be taken back. The usual recovery then does that.
"""

import dataclasses
import shutil
from pathlib import Path

from ..errors import UsageError
from ..events import Delivered, Delivering, Edit, Ended, Event, Patch, Started
from ..folders import JOURNAL
from ..kernel import journal
from ..kernel.journal import Record
from ..project import commit, deliver, files, snapshot
from ..project.files import File
from ..project.lines import Conflict, merge
from ..project.repository import Repository
from ..project.store import Store, diff_of
from . import format1

ORIGINAL = "journal.format-1.jsonl"


def migrate(folder: Path, repository: Repository, store: Store, *, approve: bool) -> None:
    """Does nothing to a run of today's format. With `approve`, the gate that it waits at has been answered."""
    records, _ = journal.records(folder / JOURNAL)
    if records[0]["format"] != 1:
        return
    started, *events = format1.events(records)
    assert isinstance(started, Started)
    if approve:
        started.carried.setdefault(f"gate:{records[-1]['gate']['question']}", []).append(True)
    time, placed = records[-1]["time"], _placed(records, [folder, repository.private / folder.name], repository, store)
    diff = diff_of(store, placed)
    if made := _unconfirmed_commit(records, repository, folder.name):
        ended = Ended(time=time, status="passed", code=0, reason="", files=list(placed), patch=diff)
        rest: list[Event] = [Delivered(time=time, head="", commit=made), ended]
        placed = {}
    else:
        plan = Delivering(time=time, head="", parent=repository.head(), files=placed, unfinished=True)
        rest = [plan, Delivered(time=time, head="")]
        rest.append(Ended(time=time, status="interrupted", code=2, reason="", files=list(placed), patch=diff))
    now = snapshot.take(repository, store)
    without = now.tree.having({path: _without(store, now.tree.read(path), edit) for path, edit in placed.items()})
    started = dataclasses.replace(started, origin=dataclasses.replace(now.origin, tree=without.id))
    shutil.copyfile(folder / JOURNAL, folder / ORIGINAL)
    files.replace(folder / JOURNAL, File(b"".join(map(journal.line_of, [started, *events, *rest]))))


def _placed(records: list[Record], places: list[Path], repository: Repository, store: Store) -> Patch:
    """What the run has written and not committed."""
    rows: dict[str, Record] = {}
    for record in records:
        if record["kind"] == "writing":
            rows |= record["files"]
        elif record["kind"] == "settled":
            rows.clear()
    patch = {}
    for path, row in rows.items():
        before, after, was = (_old_file(row[name], places) for name in ("before", "after", "was"))
        is_cut_short = records[-1]["kind"] == "writing" and files.read(repository.root / path) == was
        if before != (written := was if is_cut_short else after):
            patch[path] = Edit(store.put(before), store.put(written))
    return patch


def _old_file(reference: str | None, places: list[Path]) -> File | None:
    if not reference:
        return None
    bits, _, name = reference.partition(":")
    mode = files.LINK if bits == files.LINK else files.EXECUTABLE if int(bits, 8) & 0o100 else files.PLAIN
    for place in places:
        if (place / "objects" / name).exists():
            return File((place / "objects" / name).read_bytes(), mode)
    raise UsageError(f"{places[0] / 'objects' / name} is missing, so this run's changes cannot be taken out.")


def _without(store: Store, disk: File | None, edit: Edit) -> str | None:
    try:
        return store.put(merge(store.get(edit.after), disk, store.get(edit.before)))
    except Conflict:
        return edit.before


def _unconfirmed_commit(records: list[Record], repository: Repository, run_id: str) -> str:
    """One that a crash left without its index. That is brought up to date."""
    intents = [record for record in records if record["kind"] in ("committing", "settled")]
    if not intents or intents[-1]["kind"] == "settled":
        return ""
    parent, paths = intents[-1]["parent"], intents[-1]["paths"]
    since = ["HEAD", f"^{parent}"] if parent else ["HEAD"]
    made = repository.git.line("rev-list", "-1", "--ignore-missing", "-F", f"--grep={commit.TRAILER}: {run_id}", *since)
    if made:
        deliver.catch_up_index(repository, paths, parent, made)
    return made
