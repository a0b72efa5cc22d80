"""Which names and files of a project a text is about."""

import difflib
import keyword
import re
from collections import Counter
from functools import cached_property
from pathlib import PurePosixPath

from ..project.draft import LARGEST_FILE
from ..project.git import GitError, Hit, literal
from ..project.roles import Roles, Suite
from ..project.store import Tree
from ..redaction import is_key_file

_PATH = re.compile(r"[\w.-]*/[\w./-]+\w|[\w.-]+\.(?:pyi?|toml|cfg|md|rst|json|txt|ya?ml)\b")
_CODE_LIKE = re.compile(
    r"`(\w+)|(\w+)(?=[(`]|\.\w)|(?<=\w\.)(\w+)|(\w*(?:_|[a-z][A-Z])\w*)|(?<=[a-z,] )([A-Z][a-z]+\b)"
)
_DEFINITION = re.compile(r"^(?:async def|def|class) ([A-Za-z]\w*)", re.MULTILINE)
_NOT_THE_PRODUCT = re.compile(r"(^|/)(docs?|examples?|benchmarks?|scripts|migrations)/|(^|/)(setup|noxfile)\.py$|^\.")
_SMALL_PROJECT = 25
_MOST_FILES = 8


def names_in(text: str) -> list[str]:
    """The words of a text that look like names in code."""
    found = ("".join(groups) for groups in _CODE_LIKE.findall(_PATH.sub(" ", _prose(text))))
    usable = (name for name in found if len(name) > 2 and name.isidentifier() and not keyword.iskeyword(name))
    return list(dict.fromkeys(name for name in usable if name != "self" and not name.startswith("__")))[:40]


def _prose(text: str) -> str:
    return re.sub(r"\S{120,}", " ", text[:50_000])


class Relevance:
    def __init__(self, tree: Tree, home: str) -> None:
        self.tree, self._home = tree, home
        # The first request does not wait for pytest's collection, so these are the roles by name and place alone.
        self.is_test = Roles(tree, Suite(), home).is_plainly_a_test

    @cached_property
    def code(self) -> list[str]:
        return [path for path in self.tree.under(self._home) if path.endswith(".py")]

    @cached_property
    def source(self) -> list[str]:
        return [path for path in self.code if not self.is_test(path)]

    def read(self, path: str) -> str:
        text = "" if is_key_file(path) else self.tree.text(path)
        return text if len(text) <= LARGEST_FILE else ""

    def grep(self, pattern: str, *paths: str, most: int) -> list[Hit]:
        try:
            return [
                hit for hit in self.tree.grep("-P", "-e", pattern, within=paths, most=most) if not is_key_file(hit.path)
            ]
        except GitError:
            return []

    def given(self, text: str) -> list[str]:
        """The files that the text names by their paths."""
        found = []
        for name in dict.fromkeys(_PATH.findall(_prose(text))[:20]):
            matching = [path for path in self.tree.entries if path.endswith(name) and f"/{path}".endswith(f"/{name}")]
            if name in matching:
                found.append(name)
            elif len(matching) < 3:
                found += matching
        return found

    def about(self, names: list[str], words: set[str]) -> list[str]:
        """The source files that define these names or are named by these words, best first."""
        scores = self._defining(names)
        for path in self.source:
            folder, _, name = path.rpartition("/")
            stem = folder.rpartition("/")[2] if name == "__init__.py" else name[:-3]
            if stem.lower().lstrip("_") in words:
                scores[path] += 5 if stem in names and name != "__init__.py" else 2
        least = max(scores.values(), default=0) // 12
        return sorted((path for path in scores if scores[path] > least), key=lambda p: (-scores[p], p))[:_MOST_FILES]

    def rest_of_a_small_project(self) -> list[str]:
        product = [path for path in self.source if not _NOT_THE_PRODUCT.search(path)]
        return product if len(product) <= _SMALL_PROJECT else []

    def _defining(self, names: list[str]) -> Counter[str]:
        pattern = rf"^(\s*)(?:async def|def|class) ({'|'.join(names)})\b"
        hits = self.grep(pattern, str(PurePosixPath(self._home, "*.py")), most=200) if names else []
        matches = ((path, re.match(pattern, line)) for path, _, line in hits if not self.is_test(path))
        defined = {(path, match[2], bool(match[1])) for path, match in matches if match}
        places, scores = Counter(name for _, name, _ in defined), Counter[str]()
        for path, name, is_method in defined:
            scores[path] += (4 if is_method else 12) // places[name]
        return scores

    def subjects(self, names: list[str], near: list[str]) -> list[str]:
        """The named definitions and, for the first name that is new, those most like it, as models to follow."""
        texts = [self.read(path) for path in near[:_MOST_FILES] if not self.is_test(path)]
        known = [name for name in names if any(re.search(rf"(def|class) {name}\b", text) for text in texts)]
        new = [name for name in names[:3] if name not in known and not any(name in path for path in near)]
        defined = _DEFINITION.findall(texts[0]) if texts else []
        siblings = difflib.get_close_matches(new[0], defined, n=3, cutoff=0.4) if new else []
        parts = set(new[0].split("_")) if new else set()
        return [*new[:1], *siblings[:1], *known, *(name for name in siblings[1:] if parts & set(name.split("_")))][:8]

    def sample_tests(self, subjects: list[str], near: list[str]) -> list[str]:
        """The test files that say most about these names, earlier names counting for more."""
        modules = [path for path in self.code if self.is_test(path) and "test" in PurePosixPath(path).stem]
        modules = [path for path in modules if not path.endswith("conftest.py")]
        scores = Counter(dict.fromkeys(modules, 0))
        pattern = rf"\b({'|'.join(subjects)})\b"
        hits = self.grep(pattern, *literal(modules[:500]), most=500) if subjects and modules else []
        for rank, name in enumerate(subjects):
            using = [path for path, _, line in hits if name in line]
            for path in using:
                scores[path] += 2000 // len(using) >> rank
        clues = {PurePosixPath(path).stem.strip("_"): 1200 >> rank for rank, path in enumerate(near[:3])}
        clues |= dict.fromkeys(subjects[:2], 1000)
        for clue, weight in clues.items():
            scores.update({path: weight for path in modules if clue in PurePosixPath(path).stem})
        return [
            path for rank, (path, score) in enumerate(scores.most_common(6)) if score or not rank or len(scores) < 6
        ]
