"""What an agent is told about the project, so that it can act in its first reply."""

import keyword
import platform
import re
import threading
from collections import Counter
from importlib.resources import files as resources
from pathlib import Path, PurePosixPath

from ..config import Settings
from ..redaction import is_secret_file
from ..text import cut
from ..workspace import form
from ..workspace.draft import LARGEST_FILE
from ..workspace.files import LINK
from ..workspace.git import GitError, literal
from ..workspace.tree import Tree
from . import excerpts
from .outline import outline
from .task import Task

ROOM = 24_000
_RULES = ("AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "CONTRIBUTING.rst", "CONTRIBUTING", ".github/CONTRIBUTING.md")
_PYTEST_SETTINGS = re.compile(r"^\[(?:tool[.:])?pytest[^\n]*\]\n(?:(?!\[\w).*\n?)*", re.MULTILINE)
_CODE_LIKE = re.compile(r"`(\w+)|(\w+)(?=[(`]|\.\w)|(?<=\w\.)(\w+)|(\w*(?:_|[a-z][A-Z])\w*)")
_TEST_LIKE = re.compile(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|tests\.py$|conftest\.py$)")
_TINY_PROJECT = 12


class Brief:
    def __init__(self, tree: Tree, home: Path, settings: Settings) -> None:
        self._tree, self._git, self._settings = tree, tree.git, settings
        self._home = PurePosixPath(home.relative_to(tree.root).as_posix())
        self._lock = threading.Lock()
        self._systems: dict[int, str] = {}
        self._files: list[str] | None = None
        self.subject = ""

    def system(self, room: int) -> str:
        """The same for all agents, which then share its place in the cache. It shows none of the run's changes."""
        room = min(room, ROOM)
        with self._lock:
            if room not in self._systems:
                self._files = self._git.files()
                names = _names(self.subject)
                near = self._sources(self.subject, names)
                sections = {
                    "Project": f"{self._facts()}\n{outline(self._files, near, room // 14)}",
                    "House rules": self._rules(room // 4),
                    "Source, before any change": self._show(near, names, room // 2, origin=True),
                    "Other mentions": self._mentions(names, near),
                    "Existing tests": self._tests(names, near, room // 6),
                }
                shown = (f"# {title}\n{text}" for title, text in sections.items() if text)
                self._systems[room] = "\n\n".join(
                    [(resources(__package__) / "system.md").read_text("utf-8").strip(), *shown]
                )
            return self._systems[room]

    def more(self, task: Task, shown: str, room: int) -> str:
        """The code that this task names and that the shared part does not show as it is now."""
        looked_up = _names(self.subject) if shown in self._systems.values() else []
        names = [name for name in _names(task.prompt) if name not in looked_up]
        with self._lock:
            near = self._sources(task.prompt, names, guess=False)
        parts = []
        for path in near:
            text = self._read(path, origin=path in task.hidden)
            unseen = excerpts.unseen(text, names, shown)
            if text.rstrip() not in shown and (unseen or f'<file path="{path}"' not in shown or not looked_up):
                parts.append(excerpts.source(path, text, unseen, min(room, ROOM // 3) // len(near)))
        return "\n".join(["# More of the source, as it is now", *parts]) if parts else ""

    def _read(self, path: str, *, origin: bool = True) -> str:
        full = self._tree.root / path
        if is_secret_file(path) or (full.is_file() and full.stat().st_size > LARGEST_FILE):
            return ""
        file = self._tree.origin(path) if origin else self._tree.read(path)
        return "" if not file or file.mode == LINK else form.text_or_nothing(path, file)

    def _facts(self) -> str:
        facts = [f"Python {platform.python_version()}."]
        if self._home.parts:
            facts.append(f"Work under {self._home}/.")
        if commands := [" ".join(argv)[:120] for argv in self._settings.checks]:
            facts.append(f"These must pass too: {'; '.join(commands)}.")
        if commands := [" ".join(argv)[:120] for argv in self._settings.prepare]:
            facts.append(f"Run for you after each patch: {'; '.join(commands)}.")
        if subjects := self._git.run("log", "-3", "--format=%s", "--no-show-signature", fine=(0, 128)).splitlines():
            facts.append(f"Last commits: {cut(b'; '.join(subjects).decode(errors='replace'), 200)}")
        for name in ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"):
            if match := _PYTEST_SETTINGS.search(self._read(str(self._home / name))):
                return "\n".join([" ".join(facts), cut(match[0].strip(), 500)])
        return " ".join(facts)

    def _rules(self, room: int) -> str:
        found: dict[str, str] = {}
        for name in _RULES:
            for path in dict.fromkeys((str(self._home / name), name)):
                if (text := self._read(path)) and text not in found.values():
                    found[path] = text
        parts = []
        for path, text in found.items():
            # A contributors' guide is mostly about pull requests.
            share = room // 3 if "CONTRIBUTING" in path else room
            parts += [excerpts.source(path, text, (), share)] * (share > 200)
            room -= min(len(text), share)
        return "\n".join(parts)

    def _grep(self, pattern: str, *paths: str, most: int) -> list[tuple[str, int, str]]:
        try:
            hits = list(self._git.grep("-P", "-e", pattern, "--", *paths, most=most))
        except GitError:
            return []
        return [hit for hit in hits if not is_secret_file(hit[0]) and self._tree.origin(hit[0])]

    def _code(self) -> list[str]:
        if self._files is None:
            self._files = self._git.files()
        prefix = f"{self._home}/" if self._home.parts else ""
        return [path for path in self._files if path.endswith(".py") and path.startswith(prefix)]

    def _sources(self, text: str, names: list[str], *, guess: bool = True) -> list[str]:
        """The files that the text names, or that define what it names."""
        code = self._code()
        words = set(re.findall(r"\w+", text.lower()) if guess else [*map(str.lower, names)])
        scores = Counter[str]()
        for path in set(re.findall(r"[\w./-]+\.\w+", text)).intersection(self._files or ()):
            scores[path] = 12
        for path in code:
            folder, _, name = path.rpartition("/")
            stem = folder.rpartition("/")[2] if name == "__init__.py" else name[:-3]
            if stem.lower() in words and not _TEST_LIKE.search(path):
                scores[path] += 2 if name == "__init__.py" else 5 if stem in names or len(code) < 300 else 1
        if names:
            pattern = rf"^\s*(?:async def|def|class) ({'|'.join(names)})\b"
            hits = [(path, line) for path, _, line in self._grep(pattern, f"{self._home}/*.py", most=200)]
            defined = {(path, m[1], m[0][0].isspace()) for path, line in hits if (m := re.match(pattern, line))}
            places = Counter(name for _, name, _ in defined)
            for path, name, nested in defined:
                if not _TEST_LIKE.search(path):
                    scores[path] += (4 if nested else 12) // places[name]
        if guess and len(source := [path for path in code if not _TEST_LIKE.search(path)]) <= _TINY_PROJECT:
            scores.update(path for path in source if not scores and not re.match(r"docs/|setup\.py", path))
        best = max(scores.values(), default=0)
        ranked = sorted(scores, key=lambda path: (-scores[path], path))
        return [path for path in ranked if scores[path] > best // 12 and (guess or scores[path] > 2)][:5]

    def _show(self, paths: list[str], names: list[str], room: int, *, origin: bool) -> str:
        parts = []
        for index, path in enumerate(paths):
            if (text := self._read(path, origin=origin)) and room > 500:
                parts.append(excerpts.source(path, text, names, room * 2 // 3 if paths[index + 1 :] else room))
                room -= len(parts[-1])
        return "\n".join(parts)

    def _mentions(self, names: list[str], near: list[str]) -> str:
        """Exports, stubs, docs and callers, which a change must keep in step."""
        rare = [name for name in names if re.search("_|[a-z][A-Z]", name)][:8]
        small = len(self._files or ()) < 3000
        hits = self._grep(rf"\b({'|'.join(rare)})\b", str(self._home), most=300) if rare and small else []
        counts = Counter(name for _, _, line in hits for name in rare if name in line)
        hits = [hit for hit in hits if any(name in hit[2] and counts[name] < 25 for name in rare)]
        seen = Counter[str]()
        lines = []
        for path, number, line in hits:
            seen[path] += 1
            if seen[path] <= (1 if _TEST_LIKE.search(path) else 2) and path not in self._tree.wanted:
                lines.append(f"{path}:{number}: {line.strip()[:110]}")
        return "\n".join(lines[:14])

    def _tests(self, names: list[str], near: list[str], room: int) -> str:
        tests = [path for path in self._code() if _TEST_LIKE.search(path) and path not in self._tree.wanted]
        modules = [path for path in tests if not path.endswith(("conftest.py", "__init__.py"))]
        if not modules:
            return ""
        stems = [PurePosixPath(path).stem.strip("_") for path in near]
        using = self._grep(rf"\b({'|'.join(names)})\b", *literal(modules[:500]), most=500) if names else []
        uses = Counter(name for _, _, line in using for name in names if name in line)
        scores = Counter[str]()
        for path, _, line in using:
            scores[path] += sum(20 // uses[name] for name in names if name in line)

        def rank(path: str) -> tuple[int, bool]:
            name = PurePosixPath(path).stem
            return scores[path] + sum(9 for stem in stems[:1] if stem and stem in name), "test" in name

        sample = max(modules, key=rank)
        if sample in near:
            return ""
        parts = [excerpts.tests(sample, self._read(sample), [name for name in names if uses[name] < 30], room)]
        conftests = (str(folder / "conftest.py") for folder in PurePosixPath(sample).parents)
        parts += [excerpts.source(path, self._read(path), (), room // 3) for path in conftests if path in tests][:2]
        return "\n".join(parts)


def _names(text: str) -> list[str]:
    """The words of a text that look like names in code."""
    found = ("".join(groups) for groups in _CODE_LIKE.findall(re.sub(r"\w{80,}", "", text[:50_000])))
    usable = (name for name in found if len(name) > 2 and name.isidentifier() and not keyword.iskeyword(name))
    return list(dict.fromkeys(name for name in usable if name != "self" and not name.startswith("__")))[:40]
