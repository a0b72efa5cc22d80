"""What an agent is told about the project, so that it can act in its first reply."""

import platform
import re
import threading
from collections import Counter
from importlib.resources import files
from pathlib import Path, PurePosixPath

from ..config import Settings
from ..text import cut
from ..workspace.tree import Tree
from . import excerpts
from .outline import outline
from .relevance import TEST_LIKE, Relevance, names_in
from .task import Task

ROOM = 24_000
_RULES = ("AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "CONTRIBUTING.rst", "CONTRIBUTING", ".github/CONTRIBUTING.md")
_PYTEST_SETTINGS = re.compile(r"^\[(?:tool[.:])?pytest[^\n]*\]\n(?:(?!\[\w).*\n?)*", re.MULTILINE)
_SEARCHED_FILES = 3000


class Brief:
    def __init__(self, tree: Tree, home: Path, settings: Settings) -> None:
        self._tree, self._settings = tree, settings
        self._home = PurePosixPath(home.relative_to(tree.root).as_posix())
        self._project = Relevance(tree, self._home)
        self._lock = threading.Lock()
        self._systems: dict[int, str] = {}
        self.subject = ""

    def system(self, room: int) -> str:
        """The same for all agents, which then share its place in the cache. It shows none of the run's changes."""
        room, project = min(room, ROOM), self._project
        with self._lock:
            if room not in self._systems:
                names = names_in(self.subject)
                near = project.sources(self.subject, names, guess=True)
                subjects = project.subjects(names, near)
                sections = {
                    "Project": f"{self._facts()}\n{outline(project.files, near, room // 14)}",
                    "House rules": self._rules(room // 4),
                    "Source, before any change": self._sources(near, [*subjects, *names], room // 2),
                    "Other mentions": self._mentions(subjects),
                    "Existing tests": self._tests(subjects, near, room // 6),
                }
                preamble = (files(__package__) / "system.md").read_text("utf-8").strip()
                shown = (f"# {title}\n{text}" for title, text in sections.items() if text)
                self._systems[room] = "\n\n".join([preamble, *shown])
            return self._systems[room]

    def more(self, task: Task, shown: str, room: int) -> str:
        """The code that this task names and that the shared part does not show."""
        looked_up = names_in(self.subject) if shown in self._systems.values() else []
        names = [name for name in names_in(task.prompt) if name not in looked_up]
        with self._lock:
            near = self._project.sources(task.prompt, names, guess=False)
        parts, room = [], min(room, ROOM // 2)
        # Code first. Tests are the tester's business: the coder meets them when they fail.
        near.sort(key=lambda path: (not path.endswith((".py", ".pyi")), not TEST_LIKE.search(path)))
        for path in (path for path in near if task.agent != "coder" or not TEST_LIKE.search(path)):
            text = self._project.read(path, now=path not in task.hidden)
            unseen = excerpts.unseen(text, names, shown)
            is_new = f'<file path="{path}"' not in shown or not looked_up
            if text.rstrip() not in shown and (unseen or is_new) and room > 500:
                excerpt = excerpts.tests if TEST_LIKE.search(path) else excerpts.source
                share = room // 2 if unseen or excerpt is excerpts.tests or not looked_up else room // 6
                parts.append(excerpt(path, text, unseen or looked_up[:1] or names, share))
                room -= len(parts[-1])
        return "\n".join(["# More of the project, as it is now", *parts]) if parts else ""

    def _facts(self) -> str:
        settings, facts = self._settings, [f"Python {platform.python_version()}."]
        if self._home.parts:
            facts.append(f"Work under {self._home}/.")
        for label, commands in (("These must pass too", settings.checks), ("Run after each patch", settings.prepare)):
            facts += [f"{label}: {'; '.join(' '.join(argv)[:120] for argv in commands)}."] * bool(commands)
        if subjects := self._tree.git.run("log", "-3", "--format=%s", "--no-show-signature", fine=(0, 128)):
            facts.append(f"Last commits: {cut('; '.join(subjects.decode(errors='replace').splitlines()), 200)}")
        for name in ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"):
            if match := _PYTEST_SETTINGS.search(self._project.read(str(self._home / name))):
                return "\n".join([" ".join(facts), cut(match[0].strip(), 500)])
        return " ".join(facts)

    def _rules(self, room: int) -> str:
        paths = dict.fromkeys(path for name in _RULES for path in (str(self._home / name), name))
        parts = []
        for text, path in {self._project.read(path): path for path in paths}.items():
            # A contributors' guide is mostly about pull requests.
            share = room // 3 if "CONTRIBUTING" in path else room
            parts += [excerpts.source(path, text, (), share)] * (share > 200 and bool(text))
            room -= min(len(text), share)
        return "\n".join(parts)

    def _sources(self, paths: list[str], names: list[str], room: int) -> str:
        parts = []
        for index, path in enumerate(paths):
            if (text := self._project.read(path)) and room > 500:
                parts.append(excerpts.source(path, text, names, room * 2 // 3 if paths[index + 1 :] else room))
                room -= len(parts[-1])
        return "\n".join(parts)

    def _mentions(self, subjects: list[str]) -> str:
        """Exports, stubs, docs and callers, which a change must keep in step."""
        if not subjects or len(self._project.files) > _SEARCHED_FILES:
            return ""
        hits = self._project.grep(rf"\b({'|'.join(subjects[:2])})\b", str(self._home), most=300)
        uses = Counter(name for _, _, line in hits for name in subjects if name in line)
        seen, lines = Counter[str](), []
        for path, number, line in sorted(hits, key=lambda hit: (subjects[0] not in hit[2], len(hit[2]))):
            telling = any(name in line and uses[name] < 60 for name in subjects) and len(line) < 160
            seen[path] += telling
            if (
                telling
                and seen[path] <= 3
                and not (path.endswith("PKG-INFO") or TEST_LIKE.search(path) or path in self._tree.wanted)
            ):
                lines.append((path, number, line))
        return "\n".join(f"{path}:{number}: {line}" for path, number, line in sorted(lines[:14]))

    def _tests(self, subjects: list[str], near: list[str], room: int) -> str:
        project = self._project
        if not (sample := project.sample_test(subjects, near)):
            return ""
        parts = [excerpts.tests(sample, project.read(sample), subjects, room)] * (sample not in near)
        conftests = (str(folder / "conftest.py") for folder in PurePosixPath(sample).parents)
        parts += [excerpts.source(path, text, (), room // 3) for path in conftests if (text := project.read(path))][:2]
        return "\n".join(parts)
