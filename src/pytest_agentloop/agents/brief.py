"""What an agent is told about the project, so that it can act in its first reply."""

import platform
import re
import threading
from collections import Counter
from importlib.resources import files
from pathlib import PurePosixPath

from ..project import dependencies
from ..project.store import Tree
from ..sandbox.pool import Sandboxes
from ..text import cut, listed, paragraphs
from . import excerpts, following
from .excerpts import Wanted
from .outline import outline
from .relevance import Relevance, names_in
from .task import Subject, Task

ROOM = 130_000
_RULES = ("AGENTS.md", "CLAUDE.md")
_GUIDES = ("CONTRIBUTING.md", "CONTRIBUTING.rst", "CONTRIBUTING", ".github/CONTRIBUTING.md")
_CHANGELOG = re.compile(r"(docs?/)?(change(log|s)|history|news)(\.(md|rst|txt))?", re.IGNORECASE)
_PYTEST_SETTINGS = re.compile(r"^\[(?:tool[.:])?pytest[^\n]*\]\n(?:(?!\[\w).*\n?)*", re.MULTILINE)
_EXCERPT = re.compile(r'^<file path="(.+)" excerpt>$', re.MULTILINE)
_SEARCHED_FILES = 3000


class Brief:
    def __init__(self, sandboxes: Sandboxes) -> None:
        self._sandboxes, self._setup = sandboxes, sandboxes.setup
        self._home = PurePosixPath(self._setup.home.relative_to(self._setup.repository.root).as_posix())
        self._lock = threading.Lock()
        self._systems: dict[tuple[str, Subject, int], str] = {}

    def system(self, task: Task, room: int) -> str:
        """The same for all agents, which then share its place in the cache. It shows none of the run's changes."""
        key = (task.base.id, task.subject, min(room, ROOM))
        with self._lock:
            if key not in self._systems:
                self._systems[key] = self._system(task.base, task.subject, key[2])
            return self._systems[key]

    def more(self, task: Task, shown: str, room: int) -> str:
        """The code that this task names and that the agent has not seen as it is now."""
        project = Relevance(task.policy.view, str(self._home))
        looked_up = names_in(task.subject.text) if shown in self._systems.values() else []
        names = [name for name in names_in(task.prompt) if name not in looked_up]
        if len(project.tree.entries) <= _SEARCHED_FILES:
            about = project.about(names, set())
        else:  # Searching all would hold up each agent, so only the files that it has seen in part are searched.
            about = [path for path in _EXCERPT.findall(shown) if excerpts.unseen(project.read(path), names, shown)]
        wanted = []
        for path in dict.fromkeys([*project.given(task.prompt), *about]):
            text = project.read(path)
            if text.rstrip() in shown or (_CHANGELOG.fullmatch(path) and f"\n{path}:\n" in shown):
                continue
            # Tests are the tester's business: the coder meets them when they fail.
            if project.is_test(path) and task.may_dispute:
                continue
            unseen = excerpts.unseen(text, names, shown)
            if unseen or f'<file path="{path}" excerpt>' not in shown:
                wanted.append(Wanted(path, text, unseen or names))
        parts = [excerpts.source(each, room // len(wanted)) for each in wanted]
        return "\n".join(["# More of the project, as it is now", *parts]) if parts else ""

    def _system(self, tree: Tree, subject: Subject, room: int) -> str:
        project = Relevance(tree, str(self._home))
        names, words = names_in(subject.text), set(re.findall(r"\w+", subject.text.lower()))
        given, about = project.given(subject.text), project.about(names, words)
        running = following.executed(self._sandboxes, tree, subject, about or project.rest_of_a_small_project())
        near = list(dict.fromkeys([*given, *(path for path in running if not project.is_test(path)), *about]))
        subjects = project.subjects(names, near)
        wanted = [Wanted(path, project.read(path), [*subjects, *names], running.get(path, ()), words) for path in near]
        sources = excerpts.fitted([each for each in wanted if each.text][:20], room * 2 // 3)
        sources += self._rest(project, near, room // 3 - sum(map(len, sources)))
        sections = {
            "Project": f"{self._facts(project)}\n{outline(list(tree.entries), near, room // 30)}",
            "House rules": self._rules(project, room // 3),
            "Source, before any change": "\n".join(sources),
            "Other mentions": self._mentions(project, subjects, "\n".join(sources)),
            "Existing tests": self._tests(project, subjects, near, room // 8),
            "The top of the changelog": self._changelog(project),
        }
        tool = "running.md" if self._setup.settings.run_tool else "not-running.md"
        preamble = ((files(__package__) / name).read_text("utf-8").strip() for name in ("system.md", tool))
        return paragraphs(*preamble, *(f"# {title}\n{text}" for title, text in sections.items() if text))

    def _rest(self, project: Relevance, near: list[str], room: int) -> list[str]:
        shown = []
        for path in project.rest_of_a_small_project():
            text = project.read(path)
            if path not in near and text.strip() and len(text) <= room:
                shown.append(excerpts.whole(path, text))
                room -= len(text)
        return shown

    def _facts(self, project: Relevance) -> str:
        settings, facts = self._setup.settings, [f"Python {platform.python_version()}."]
        if self._home.parts:
            facts.append(f"Work under {self._home}/.")
        for label, commands in (("These must pass too", settings.checks), ("Run after each patch", settings.prepare)):
            if commands:
                facts.append(f"{label}: {'; '.join(' '.join(argv)[:120] for argv in commands)}.")
        manifest = str(self._home / "pyproject.toml")
        if declared := dict.fromkeys(
            each.name for each in dependencies.added(project.tree.having({manifest: None}), project.tree)
        ):
            facts.append(f"Declared dependencies: {listed(declared, 40)}.")
        if subjects := self._setup.repository.subjects(5):
            facts.append(f"Last commits: {cut('; '.join(subjects), 400)}")
        for name in ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"):
            if match := _PYTEST_SETTINGS.search(project.read(str(self._home / name))):
                return "\n".join([" ".join(facts), cut(match[0].strip(), 1000)])
        return " ".join(facts)

    def _rules(self, project: Relevance, room: int) -> str:
        paths = (path for name in (*_RULES, *_GUIDES) for path in (str(self._home / name), name))
        parts = []
        for text, path in {project.read(path): path for path in paths}.items():
            # A contributors' guide is mostly about pull requests.
            share = room if path.endswith(_RULES) else room // 8
            if text and share > 200:
                parts.append(excerpts.whole(path, cut(text, share)))
                room -= len(parts[-1])
        return "\n".join(parts)

    def _mentions(self, project: Relevance, subjects: list[str], shown: str) -> str:
        """Exports, stubs, docs and callers, which a change must keep in step."""
        if not subjects or len(project.tree.entries) > _SEARCHED_FILES:
            return ""
        hits = project.grep(rf"\b({'|'.join(subjects[:2])})\b", str(self._home), most=300)
        uses = Counter(name for hit in hits for name in subjects if name in hit.text)
        seen, telling = Counter[str](), []
        for hit in sorted(hits, key=lambda hit: (subjects[0] not in hit.text, len(hit.text))):
            is_rare = any(name in hit.text and uses[name] < 60 for name in subjects)
            is_known = (
                f'<file path="{hit.path}">' in shown or hit.path.endswith("PKG-INFO") or project.is_test(hit.path)
            )
            if is_rare and not is_known and len(hit.text) < 160 and seen[hit.path] < 3:
                seen[hit.path] += 1
                telling.append(hit)
        return "\n".join(f"{path}:{number}: {line}" for path, number, line in sorted(telling[:20]))

    def _tests(self, project: Relevance, subjects: list[str], near: list[str], room: int) -> str:
        samples, parts, left = project.sample_tests(subjects, near), [], room
        for rank, path in enumerate(path for path in samples if path not in near):
            text = project.read(path)
            if rank < 2 or len(text) <= left - room // 2:  # Others only while they are small.
                parts.append(excerpts.tests(path, text, subjects, room // 2))
                left -= len(parts[-1])
        conftests = (str(folder / "conftest.py") for path in samples[:1] for folder in PurePosixPath(path).parents)
        texts = [Wanted(path, text) for path in conftests if (text := project.read(path))]
        return "\n".join(parts + excerpts.fitted(texts[:2], room // 3))

    def _changelog(self, project: Relevance) -> str:
        prefix = f"{self._home}/"
        for path in project.tree.entries:
            if _CHANGELOG.fullmatch(path.removeprefix(prefix)) and len(text := project.read(path)) > 60:
                return f"{path}:\n" + "\n".join(text[:2000].split("\n")[:30])
        return ""
