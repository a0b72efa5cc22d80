"""Whose each file is, what an agent may write, and how its edits are applied."""

import contextlib
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pytest_agentloop.project import snapshot
from pytest_agentloop.project.draft import Draft
from pytest_agentloop.project.files import EXECUTABLE, LINK, File
from pytest_agentloop.project.policy import Policy, Refused, Scope
from pytest_agentloop.project.roles import Roles, Suite
from pytest_agentloop.redaction import Secrets

from .bench import MODULE, OLD_FILE, OLD_TEST, SHOP, START, open_project
from .properties import examples

CODER, TESTER, CHALLENGER = Scope(source=True), Scope(tests=True), Scope(tests=True, only_add=True)
LAYOUT = {
    **SHOP,
    "pkg/__init__.py": "",
    "pkg/core.py": "RATES = 'rates.json'\n",
    "pkg/rates.json": "{}",
    "pkg/test_core.py": "from pkg import _testutils, testing\n\ndef test_core():\n    open('expected.json')\n",
    "pkg/expected.json": "{}",
    "pkg/_testutils.py": "",
    "pkg/testing/__init__.py": "",
    "pkg/test_support.py": "def make(): ...\n",
    "checks/check_it.py": "def test_it(): ...\n",
    "checks/tools.py": "",
}
SUITE = Suite(
    modules=[OLD_FILE, "pkg/test_core.py", "checks/check_it.py"],
    testpaths=["tests", "pkg", "checks"],
    python_files=["test_*.py", "check_*.py"],
)
LINKS = {"out": File(b"..", LINK), "alias": File(b"tests", LINK), "loop": File(b"loop", LINK)}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with open_project(tmp_path_factory.mktemp("drafts"), LAYOUT) as opened:
        yield opened


def draft(project, scope, files=None, *, spec="", secrets=None):
    tree = project.tree(files or {})
    roles = Roles(tree, SUITE, ".", spec=spec)
    return Draft(Policy(project.repository, tree, scope, spec, lambda: roles), Secrets(secrets or {}), {})


OWNERS = {
    "pkg/core.py": [CODER],
    "pkg/rates.json": [CODER],
    "pkg/testing/__init__.py": [CODER],
    "pkg/test_support.py": [CODER],
    "pkg/test_core.py": [TESTER],
    "pkg/test_new.py": [TESTER],
    "pkg/expected.json": [TESTER],
    "pkg/_testutils.py": [TESTER],
    "pkg/conftest.py": [TESTER],
    "checks/tools.py": [TESTER],
    "tests/data/pyproject.toml": [TESTER],
    "pkg/new.json": [CODER, TESTER],
    "pkg/pytest.ini": [],
    ".pytest.toml": [],
    "sitecustomize.py": [],
    "hook.pth": [],
    ".pre-commit-config.yaml": [],
    ".agentloop/workflows/mine.py": [],
    "pytest.py": [],
    "json/__init__.py": [],
}


@pytest.mark.parametrize("path", OWNERS)
def test_roles_follow_what_pytest_collects_and_tests_use(project, path):
    allowed = []
    for scope in (CODER, TESTER):
        with contextlib.suppress(Refused):
            draft(project, scope).write(path, LAYOUT.get(path, "") + "\n")
            allowed.append(scope)
    assert allowed == OWNERS[path]


def test_a_helper_is_source_once_source_imports_it_or_the_spec_names_it(project):
    imported = project.tree({"pkg/core.py": "from . import _testutils\n"})
    assert Roles(imported, SUITE, ".").of("pkg/_testutils.py") == "source"
    assert Roles(project.start, SUITE, ".", spec="Mend pkg/_testutils.py.").of("pkg/_testutils.py") == "source"


FOLDERS = st.lists(st.sampled_from(["..", ".", "", "tests", ".git", ".GIT", "lib", "work", *LINKS]), max_size=4)
NAMES = st.sampled_from(["new.py", "config", "conftest.py", ".env", "pytest.ini", "ignored.xml", "a\0b", "x" * 300])


@examples(150)
@given(folders=FOLDERS, name=NAMES, is_absolute=st.booleans())
@example(folders=["alias"], name="new.py", is_absolute=False)
@example(folders=["out", "work", ".git"], name="config", is_absolute=False)
def test_no_spelling_of_a_path_gets_past_the_rules(project, folders, name, is_absolute):
    coder, start = draft(project, CODER, LINKS), [str(project.repository.root)] if is_absolute else []
    with contextlib.suppress(Refused):
        coder.write("/".join([*start, *folders, name]), "x = 1\n")
    written = [path.lower().split("/") for path in coder.patch]
    assert all(parts[-1] in ("new.py", "config") for parts in written)
    assert all(parts[0] not in LINKS and {"", ".", "..", ".git", "tests"}.isdisjoint(parts) for parts in written)


@pytest.mark.parametrize("name", ["./lib//new.py", "tests/../lib/new.py", "out/work/lib/new.py"])
def test_a_path_has_one_spelling(project, name):
    coder = draft(project, CODER, LINKS)
    coder.write(name, "x = 1\n")
    assert list(coder.patch) == ["lib/new.py"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/conftest.py", "def pytest_runtest_makereport(): ...\n"),
        ("tests/conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef patch(): ...\n"),
        ("tests/conftest.py", "import shop\nshop.cents = int\n"),
        (OLD_FILE, OLD_TEST + "pytestmark = []\n"),
        (OLD_FILE, OLD_TEST.replace("==", "!=")),
    ],
)
def test_an_agent_that_may_only_add_cannot_affect_other_tests(project, path, text):
    with pytest.raises(Refused, match="affects other tests"):
        draft(project, CHALLENGER).write(path, text)


@pytest.mark.parametrize(
    ("scope", "path", "addition", "why"),
    [
        (TESTER, OLD_FILE, "def test_label(): ...", "test_label twice"),
        (TESTER, OLD_FILE, "def (", "SyntaxError"),
        (CODER, "pyproject.toml", "[tool.coverage.report]\nfail_under = 0", "must stay as they are"),
        (CODER, "pyproject.toml", "addopts = '-k none'", "must stay as they are"),
        (CODER, "pyproject.toml", "[broken", "would not parse"),
        (CODER, ".gitignore", "!secret.xml", "only add patterns"),
        (Scope(), MODULE, "x = 1", "read-only"),
        (Scope(source=True, globs=("pkg/**",)), MODULE, "x = 1", "only pkg/"),
    ],
)
def test_a_refused_write_says_why_and_changes_nothing(project, scope, path, addition, why):
    agent = draft(project, scope)
    with pytest.raises(Refused, match=why):
        agent.append(path, addition)
    assert agent.patch == {}


def test_the_coder_may_change_metadata_and_settings_that_the_spec_names(project):
    coder = draft(project, CODER, spec="Add a pytest.ini.")
    coder.append("pyproject.toml", "[project]\nname = 'shop'\n")
    coder.write("pytest.ini", "[pytest]\n")
    assert list(coder.patch) == ["pyproject.toml", "pytest.ini"]


def test_a_missing_package_cannot_be_stubbed(project):
    with pytest.raises(Refused, match="do not stand in"):
        draft(project, Scope(source=True, missing=("pricelib",))).write("pricelib/__init__.py", "")


def test_a_placeholder_cannot_replace_code(project):
    coder = draft(project, CODER, {MODULE: START + "".join(f"\ndef f{n}(): ...\n" for n in range(9))})
    with pytest.raises(Refused, match="in place of real code"):
        coder.write(MODULE, START + "# (the remaining functions stay as before)\n")


def test_a_comment_that_speaks_of_something_previous_is_no_placeholder(project):
    coder = draft(project, CODER, {MODULE: START + "".join(f"\ndef f{n}(): ...\n" for n in range(9))})
    shorter = START + "# Labels are no longer bound to the previous shop.\nf0 = label\n"
    coder.write(MODULE, shorter)
    assert coder.read(MODULE) == shorter


def test_a_hidden_secret_survives_a_rewrite_but_cannot_be_copied(project):
    coder = draft(project, CODER, {"db.py": "PASSWORD = 'hunter2hunter2'\n"}, secrets={"DB_PASSWORD": "hunter2hunter2"})
    seen = coder.read("db.py")
    coder.write("db.py", seen + "PORT = 1\n")
    coder.write("twin.py", seen)
    assert "hunter2" not in seen
    assert b"hunter2" in coder.file("db.py").data
    assert b"hunter2" not in coder.file("twin.py").data


def test_a_tracked_key_file_can_be_neither_read_nor_searched(project):
    coder = draft(project, CODER, {"deploy.pem": "made-up\n"})
    with pytest.raises(Refused, match="private"):
        coder.read("deploy.pem")
    assert coder.search("made-up", ".", most=9) == []


@pytest.mark.parametrize("pattern", ["till(", "--till", r"t\w+l\("])
def test_search_takes_a_regular_expression_or_else_plain_text_and_sees_the_draft(project, pattern):
    coder = draft(project, CODER)
    coder.write("notes.txt", "first\n--till(\n")
    assert coder.search(pattern, "notes.txt", most=9) == [("notes.txt", 2, "--till(")]


@pytest.mark.parametrize("pattern", ["(a+)+$", "\0", "(?P<x>a)(?P=x)" * 2])
def test_a_hostile_pattern_finds_nothing_or_is_refused(project, pattern):
    coder, hits = draft(project, CODER, {"long.txt": "a" * 100_000 + "!\n"}), []
    with contextlib.suppress(Refused, ValueError):
        hits = coder.search(pattern, "long.txt", most=9)
    assert hits == []


def test_an_edit_matches_once_and_overlooks_only_spaces_at_line_ends(project):
    coder = draft(project, CODER, {"a.py": "def f():  \r\n    return 'aaa'\t\r\n"})
    for old, problem in (("aa", "more than once"), ("def f():\n  return", "closest text"), ("", "empty")):
        with pytest.raises(Refused, match=problem):
            coder.edit("a.py", old, "")
    coder.edit("a.py", "f():\n    return", "g():\n    yield")
    assert coder.file("a.py").data == b"def g():\r\n    yield 'aaa'\t\r\n"


def test_an_edit_that_is_undone_leaves_no_patch(project):
    coder = draft(project, CODER)
    coder.edit(MODULE, "title", "upper")
    coder.edit(MODULE, "upper", "title")
    assert coder.patch == {}


def test_a_move_keeps_the_mode_and_needs_the_right_to_both_places(project):
    coder = draft(project, CODER, {"run.sh": File(b"true\n", EXECUTABLE)})
    for path, target in ((OLD_FILE, "label.py"), (MODULE, "tests/shop.py"), (MODULE, "run.sh/shop.py")):
        with pytest.raises(Refused):
            coder.move(path, target)
    assert coder.patch == {}
    coder.move("run.sh", "bin/run.sh")
    assert (coder.file("run.sh"), coder.file("bin/run.sh")) == (None, File(b"true\n", EXECUTABLE))


def test_a_file_from_a_program_takes_the_old_form_and_cannot_be_a_link(project):
    coder = draft(project, CODER, {"a.py": "a = 1\r\n"})
    coder.adopt("a.py", File(b"a = 1\nb = 2\n"))
    assert coder.file("a.py").data == b"a = 1\r\nb = 2\r\n"
    with pytest.raises(Refused, match="link"):
        coder.adopt("b.py", File(b"a.py", LINK))


def test_many_untracked_files_are_packed_byte_for_byte(tmp_path):
    with open_project(tmp_path) as project:
        contents = {f"dump{n}.csv": b"%d\r\ndata 0\n\0" % n for n in range(snapshot.MANY_FILES + 1)}
        for name, content in contents.items():
            (project.root / name).write_bytes(content)
        (project.root / "latest").symlink_to("dump0.csv")
        tree = snapshot.take(project.repository, project.store).tree
        assert {name: tree.read(name).data for name in contents} == contents
        assert tree.read("latest") == File(b"dump0.csv", LINK)
        assert len(list(project.store.folder.glob("objects/??/*"))) < 10


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_git_agrees_with_the_objects_that_the_store_writes(tmp_path, hashes):
    subprocess.run(["git", "init", "--quiet", f"--object-format={hashes}", tmp_path / "work"], check=True)
    with open_project(tmp_path) as project:
        for data in (b"", b"a\r\n\0\xff" * 50_000):
            blob = project.repository.git.line("hash-object", "--stdin", stdin=data)
            assert project.tree({"new": data}).entries["new"] == f"100644:{blob}"
            assert project.store.git.run("cat-file", "blob", blob) == data
        project.store.git.run("fsck", "--strict")
