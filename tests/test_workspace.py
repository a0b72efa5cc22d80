"""Edits, merges and path rules, with seeded random inputs."""

import contextlib
import random

import pytest

from pytest_agentloop.kernel.journal import Journal
from pytest_agentloop.redaction import Secrets
from pytest_agentloop.workspace import files, form
from pytest_agentloop.workspace.draft import Draft
from pytest_agentloop.workspace.files import Change, File
from pytest_agentloop.workspace.git import Git
from pytest_agentloop.workspace.merge import Conflict, merge_lines
from pytest_agentloop.workspace.policy import Policy, Refused, Scope
from pytest_agentloop.workspace.roles import Suite
from pytest_agentloop.workspace.tree import Tree

from .shop import MODULE, OLD_TEST, START

CODER, TESTER = Scope(source=True), Scope(tests=True)
FORMS = [
    ("a.py", "utf-8", ""),
    ("a.py", "utf-8-sig", ""),
    ("a.py", "cp1252", "# coding: cp1252\n"),
    ("a.txt", "utf-16", ""),
]


@pytest.fixture
def open_tree(checkout):
    with contextlib.ExitStack() as stack:

        def opened():
            journal = stack.enter_context(contextlib.closing(Journal(checkout.folder / "journal")))
            store = files.Store(checkout.folder / "public", checkout.folder / "private", Secrets({}))
            return Tree(Git(checkout.root), journal, store, keep=lambda path, file: None)

        yield opened


@pytest.fixture
def draft(checkout, open_tree):
    def made(scope, secrets=None, **suite):
        tree = open_tree()
        policy = Policy(tree, tree.root)
        policy.learn(Suite(**suite))
        return Draft(tree, policy, Secrets(secrets or {}), scope, {})

    return made


@pytest.mark.parametrize("seed", range(40))
def test_an_edit_changes_no_byte_outside_its_line(seed):
    rng = random.Random(seed)
    path, encoding, header = rng.choice(FORMS)
    ends = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    lines = [header.replace("\n", ends[0])] + [f"v{n} = 'é\x0c'{rng.choice(ends)}" for n in range(rng.randint(2, 9))]
    lines[-1] = lines[-1].rstrip("\r\n") if rng.random() < 0.3 else lines[-1]
    old, target = File("".join(lines).encode(encoding), 0o751), rng.randrange(len(lines) - 1)
    text = form.text(path, old)
    assert "\r" not in text
    assert form.rewritten(path, old, text) == old
    new = form.rewritten(path, old, text.replace(f"v{target} ", "à "))
    changed = new.data.decode(encoding)
    assert changed.startswith("".join(lines[: target + 1]) + "à = 'é")
    assert changed.endswith("".join(lines[target + 2 :]))
    assert (new.mode, new.data[:2] == old.data[:2] or (not header and target == 0)) == (0o751, True)


def edited(rng, lines, places, mark):
    return [
        new
        for n, line in enumerate(lines)
        for new in (rng.choice([[], [mark + line], [line, mark + line]]) if n in places else [line])
    ]


@pytest.mark.parametrize("seed", range(40))
def test_separate_changes_merge_and_can_be_taken_out_again(seed):
    rng, lines = random.Random(seed), [b"%d\n" % n for n in range(30)]
    ours = edited(rng, lines[:14], rng.sample(range(14), 3), b"ours ")
    theirs = edited(rng, lines[16:], rng.sample(range(14), 3), b"theirs ")
    base, one, other = (b"".join(each) for each in (lines, ours + lines[14:], lines[:16] + theirs))
    both = merge_lines(base, one, other)
    assert both == b"".join(ours + lines[14:16] + theirs)
    assert merge_lines(one, both, base) == other
    with pytest.raises(Conflict):
        merge_lines(base, base.replace(b"15", b"x"), base.replace(b"15", b"y"))


def test_no_spelling_of_a_path_gets_past_the_rules(checkout, draft):
    (checkout.root / "out").symlink_to(checkout.home)
    (checkout.root / "alias").symlink_to("tests")
    checkout.put({".env": "A=1", "ignored.xml": ""})
    parts = ["..", ".", "tests", "alias", "out", ".git", ".GIT", "lib", "work", "", str(checkout.root)]
    names = ["conftest.py", "test_label.py", ".env", "pytest.ini", "config", "new.py", "ignored.xml", "a\0b", "x" * 300]
    rng, written = random.Random(0), set()
    coder = draft(CODER)
    for _ in range(400):
        with contextlib.suppress(Refused):
            coder.write("/".join([*rng.choices(parts, k=rng.randint(0, 4)), rng.choice(names)]), "x = 1\n")
        written |= set(coder.patch)
    assert written
    for path in written:
        assert (checkout.root / path).resolve().relative_to(checkout.root).as_posix() == path
        assert path.rpartition("/")[2] in ("new.py", "config")
        assert not {"tests", ".git"} & set(path.lower().split("/"))


LAYOUT = {
    "pkg/__init__.py": "",
    "pkg/core.py": "RATES = 'rates.json'\n",
    "pkg/rates.json": "{}",
    "pkg/test_core.py": "def test_core():\n    open('expected.json')\n",
    "pkg/expected.json": "{}",
    "pkg/testing/__init__.py": "",
    "pkg/test_support.py": "def make(): ...\n",
    "checks/check_it.py": "def test_it(): ...\n",
    "checks/tools.py": "",
}


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        *(
            (path, CODER)
            for path in ("pkg/core.py", "pkg/rates.json", "pkg/testing/__init__.py", "pkg/test_support.py")
        ),
        *((path, TESTER) for path in ("pkg/test_core.py", "pkg/expected.json", "pkg/test_new.py", "checks/tools.py")),
        *(
            (path, None)
            for path in ("pkg/pytest.ini", ".pytest.toml", "sitecustomize.py", "pytest.py", "json/__init__.py")
        ),
    ],
)
def test_roles_follow_what_pytest_collects_and_tests_read(checkout, draft, path, owner):
    checkout.save(LAYOUT)
    suite = {"modules": ["pkg/test_core.py", "checks/check_it.py"], "testpaths": ["pkg", "checks"]}
    allowed = []
    for scope in (CODER, TESTER):
        with contextlib.suppress(Refused):
            draft(scope, **suite, python_files=["test_*.py", "check_*.py"]).write(path, LAYOUT.get(path, "") + "\n")
            allowed.append(scope)
    assert allowed == [owner] * bool(owner)


@pytest.mark.parametrize(
    ("path", "addition"),
    [
        ("tests/conftest.py", "def pytest_runtest_makereport(): ..."),
        ("tests/conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef patch(): ..."),
        ("tests/conftest.py", "import shop\nshop.cents = int"),
        ("tests/test_label.py", "pytestmark = []"),
        ("tests/test_new.py", "pytest_plugins = ['x']"),
    ],
)
def test_the_tester_cannot_steer_other_tests(draft, path, addition):
    with pytest.raises(Refused, match="how other tests run"):
        draft(TESTER).write(path, f"{OLD_TEST * ('label' in path)}\n{addition}\n")


def test_the_coder_owns_pyproject_except_for_the_settings_of_tests(checkout, draft):
    coder = draft(CODER)
    coder.append("pyproject.toml", "[project]\nname = 'shop'\n")
    for table in ("[tool.coverage.report]\nfail_under = 0", "[tool.pytest.ini_options.x]", "[project]"):
        with pytest.raises(Refused):
            coder.append("pyproject.toml", table)
    assert list(coder.patch) == ["pyproject.toml"]


def test_a_placeholder_cannot_replace_code(checkout, draft):
    checkout.save({MODULE: START + "".join(f"\ndef f{n}(): ...\n" for n in range(9))})
    with pytest.raises(Refused, match="in place of real code"):
        draft(CODER).write(MODULE, START + "# (the remaining functions stay as before)\n")


def test_a_hidden_secret_survives_a_rewrite_but_cannot_be_copied(checkout, draft):
    checkout.save({"db.py": "PASSWORD = 'hunter2hunter2'\n"})
    coder = draft(CODER, {"DB_PASSWORD": "hunter2hunter2"})
    seen = coder.read("db.py")
    coder.write("db.py", seen + "PORT = 1\n")
    coder.write("twin.py", seen)
    assert "hunter2" not in seen
    assert (b"hunter2" in coder.file("db.py").data, b"hunter2" in coder.file("twin.py").data) == (True, False)


def test_search_survives_any_pattern(checkout, draft):
    checkout.save({"long.txt": "a" * 100_000 + "!\nlabel(\n"})
    coder = draft(CODER)
    assert ("long.txt", 2, "label(") in list(coder.search("label(", ".", 9))
    for pattern in ("(a+)+$", "--version", "\0"):
        with contextlib.suppress(Refused, ValueError):
            assert len(list(coder.search(pattern, ".", 9))) <= 9


@pytest.mark.parametrize("seed", range(6))
def test_a_crash_at_any_write_is_undone_and_a_persons_line_stays(checkout, open_tree, monkeypatch, seed):
    rng, tree, real, before = random.Random(seed), open_tree(), files.write, checkout.snapshot()
    left = iter(range(rng.randrange(1, 9), -1, -1))
    monkeypatch.setattr(files, "write", lambda *args: real(*args) if next(left) else 1 / 0)
    with contextlib.suppress(ZeroDivisionError):
        for number in range(9):
            new = {
                path: File((tree.read(path) or File(b"")).data + b"%d\n" % number)
                for path in (MODULE, "deep/er/new.py")
            }
            new["NOTES.md"] = rng.choice([None, File(b"other")])
            tree.apply(
                {path: Change(tree.store.put(tree.read(path)), tree.store.put(file)) for path, file in new.items()}
            )
    monkeypatch.undo()
    tree = open_tree()
    tree.recover()
    checkout.put({MODULE: "# mine\n" + checkout.text(MODULE)})
    assert tree.show({}) == []
    assert checkout.text(MODULE) == "# mine\n" + START
    checkout.put({MODULE: START})
    assert checkout.snapshot() == before
    assert not (checkout.root / "deep").exists()


def test_a_new_test_cannot_hide_an_old_one_of_its_name(draft):
    with pytest.raises(Refused, match="test_label twice"):
        draft(TESTER).append("tests/test_label.py", "def test_label():\n    pass\n")


def test_an_edit_matches_once_and_overlooks_only_spaces_at_line_ends(checkout, draft):
    checkout.put({"a.py": "def f():  \n    return 'aaa'\t\n"})
    coder = draft(CODER)
    for old, problem in (("aa", "more than once"), ("def f():\n  return", "not in")):
        with pytest.raises(Refused, match=problem):
            coder.edit("a.py", old, "")
    coder.edit("a.py", "f():\n    return", "g():\n    yield")
    assert coder.read("a.py") == "def g():\n    yield 'aaa'\t\n"
