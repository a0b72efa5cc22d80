"""Which names and files of a project a text is about."""

import difflib
import keyword
import re
from collections import Counter
from functools import cached_property
from pathlib import PurePosixPath

from ..redaction import is_secret_file
from ..workspace import form
from ..workspace.draft import LARGEST_FILE
from ..workspace.files import LINK
from ..workspace.git import GitError, literal
from ..workspace.tree import Tree

TEST_LIKE = re.compile(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|tests\.py$|conftest\.py$)")
_PATH = re.compile(r"[\w.-]*/[\w./-]+\w|[\w.-]+\.(?:pyi?|toml|cfg|md|rst|json|txt|ya?ml)\b")
_CODE_LIKE = re.compile(
    r"`(\w+)|(\w+)(?=[(`]|\.\w)|(?<=\w\.)(\w+)|(\w*(?:_|[a-z][A-Z])\w*)|(?<=[a-z,] )([A-Z][a-z]+\b)"
)
_DEFINITION = re.compile(r"^(?:async def|def|class) ([A-Za-z]\w*)", re.MULTILINE)
_TINY_PROJECT = 12
_MOST_FILES = 6


def names_in(text: str) -> list[str]:
    """The words of a text that look like names in code."""
    prose = _PATH.sub(" ", re.sub(r"\S{120,}", " ", text[:50_000]))
    found = ("".join(groups) for groups in _CODE_LIKE.findall(prose))
    usable = (name for name in found if len(name) > 2 and name.isidentifier() and not keyword.iskeyword(name))
    return list(dict.fromkeys(name for name in usable if name != "self" and not name.startswith("__")))[:40]


class Relevance:
    """Looks at the project as it was before the run."""

    def __init__(self, tree: Tree, home: PurePosixPath) -> None:
        self._tree, self._home = tree, home

    @cached_property
    def files(self) -> list[str]:
        return self._tree.git.files()

    @cached_property
    def code(self) -> list[str]:
        prefix = f"{self._home}/" if self._home.parts else ""
        return [path for path in self.files if path.endswith(".py") and path.startswith(prefix)]

    def read(self, path: str, *, now: bool = False) -> str:
        full = self._tree.root / path
        if is_secret_file(path) or (full.is_file() and full.stat().st_size > LARGEST_FILE):
            return ""
        file = self._tree.read(path) if now else self._tree.origin(path)
        return "" if not file or file.mode == LINK else form.text_or_nothing(path, file)

    def grep(self, pattern: str, *paths: str, most: int) -> list[tuple[str, int, str]]:
        try:
            hits = list(self._tree.git.grep("-P", "-e", pattern, "--", *paths, most=most))
        except GitError:
            return []
        new = {path for path, change in self._tree.wanted.items() if not change.before}
        return [hit for hit in hits if not is_secret_file(hit[0]) and hit[0] not in new]

    def sources(self, text: str, names: list[str], *, guess: bool) -> list[str]:
        """The files that the text names or that define its names, best first. With `guess`, plain words count too."""
        words = set(re.findall(r"\w+", text.lower()) if guess else map(str.lower, names))
        given = _PATH.findall(re.sub(r"\S{120,}", " ", text[:50_000]))
        scores = Counter[str]()
        for index, name in enumerate(dict.fromkeys(given[:20])):
            matching = [path for path in self.files if path.endswith(name) and f"/{path}".endswith(f"/{name}")]
            scores.update(dict.fromkeys(matching if len(matching) < 3 else (), max(8, 14 - index)))
        source = [path for path in self.code if not TEST_LIKE.search(path)]
        for path in source:
            folder, _, name = path.rpartition("/")
            stem = folder.rpartition("/")[2] if name == "__init__.py" else name[:-3]
            if stem.lower() in words:
                scores[path] += 2 if name == "__init__.py" else 5 if stem in names else 2
        scores.update(self._defining(names))
        if guess and not scores and len(source) <= _TINY_PROJECT:
            scores.update(path for path in source if not re.match(r"docs/|setup\.py", path))
        least = max(scores.values(), default=0) // 12 if guess else 2
        return sorted((path for path in scores if scores[path] > least), key=lambda p: (-scores[p], p))[:_MOST_FILES]

    def _defining(self, names: list[str]) -> Counter[str]:
        pattern = rf"^(\s*)(?:async def|def|class) ({'|'.join(names)})\b"
        hits = self.grep(pattern, f"{self._home}/*.py", most=200) if names else []
        matches = ((path, re.match(pattern, line)) for path, _, line in hits if not TEST_LIKE.search(path))
        defined = {(path, match[2], bool(match[1])) for path, match in matches if match}
        places, scores = Counter(name for _, name, _ in defined), Counter[str]()
        for path, name, is_method in defined:
            scores[path] += (4 if is_method else 12) // places[name]
        return scores

    def subjects(self, names: list[str], near: list[str]) -> list[str]:
        """The named definitions and, for the first name that is new, those most like it, as models to follow."""
        texts = [self.read(path) for path in near if not TEST_LIKE.search(path)]
        known = [name for name in names if any(re.search(rf"(def|class) {name}\b", text) for text in texts)]
        new = [name for name in names[:3] if name not in known and not any(name in path for path in near)]
        defined = _DEFINITION.findall(texts[0]) if texts else []
        siblings = difflib.get_close_matches(new[0], defined, n=3, cutoff=0.4) if new else []
        parts = set(new[0].split("_")) if new else set()
        return [*new[:1], *siblings[:1], *known, *(name for name in siblings[1:] if parts & set(name.split("_")))][:8]

    def sample_test(self, subjects: list[str], near: list[str]) -> str | None:
        """The test file that says most about these names, earlier ones counting for more."""
        tests = (path for path in self.code if TEST_LIKE.search(path) and path not in self._tree.wanted)
        modules = [path for path in tests if "test" in PurePosixPath(path).stem.replace("conftest", "")]
        scores = Counter(dict.fromkeys(modules, 0))
        hits = (
            self.grep(rf"\b({'|'.join(subjects)})\b", *literal(modules[:500]), most=500) if subjects and modules else []
        )
        for rank, name in enumerate(subjects):
            using = [path for path, _, line in hits if name in line]
            for path in using:
                scores[path] += 2000 // len(using) >> rank
        clues = {PurePosixPath(path).stem.strip("_"): 300 for path in near[:1]} | dict.fromkeys(subjects[:2], 1000)
        for clue, weight in clues.items():
            scores.update({path: weight for path in modules if clue in PurePosixPath(path).stem})
        return next((path for path, _ in scores.most_common(1)), None)
