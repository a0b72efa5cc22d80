"""Model-written code can neither reach the user's other files and secrets nor bring the run down."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from pytest_agentloop.runner import confine, posix

from .checkout import DUMMY_KEY, Checkout
from .service import use
from .shop import BAD, GOOD, MODULE, NEW_TEST, attempt, team

METHODS = [
    pytest.param("bubblewrap", marks=pytest.mark.skipif(confine.best_method() != "bubblewrap", reason="needs bwrap")),
    pytest.param("Landlock", marks=pytest.mark.skipif(not posix.has_landlock(), reason="needs Landlock")),
]


@pytest.fixture
def outside_tmp():
    """Confined code may write anywhere under the system's temporary folder."""
    (Path.home() / ".cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=Path.home() / ".cache") as folder, closing(Checkout(Path(folder))) as made:
        yield made.with_shop()


def break_bubblewrap(checkout):
    checkout.put({"../bin/bwrap": "#!/bin/sh\nexit 1\n"})
    (checkout.folder / "bin/bwrap").chmod(0o755)
    checkout.env["PATH"] = f"{checkout.folder / 'bin'}:{checkout.env['PATH']}"


@pytest.mark.parametrize("method", METHODS)
def test_files_are_out_of_reach_or_put_back(outside_tmp, method):
    checkout, diary = outside_tmp, outside_tmp.home / "diary.txt"
    if method == "Landlock":
        break_bubblewrap(checkout)
    diary.write_text("mine")
    checkout.save({".gitignore": "__pycache__/\ndata/\n"})
    checkout.put({"todo.txt": "mine", "data/big.bin": bytes(17 << 20), "data/small.txt": "mine"})
    havoc = attempt(
        "import os",
        "os.system('rm -r todo.txt NOTES.md data; mkdir -p .git/hooks; echo x > .git/hooks/pre-commit')",
        f"open({str(diary)!r}, 'w')",
    )
    ended = checkout.implement(team(havoc), "--agent-max-retries=0")
    assert checkout.is_red(ended)
    assert f"confinement: {method}" in ended.output
    assert "confine_writable" in ended.output
    assert diary.read_text() == "mine"
    assert not (checkout.root / ".git/hooks/pre-commit").exists()


def test_confine_writable_opens_a_folder(outside_tmp):
    (outside_tmp.home / "shared").mkdir()
    outside_tmp.settings("confine_writable = ['~/shared']")
    code = attempt("import os", "open(os.path.expanduser('~/shared/x'), 'w').close()", GOOD)
    assert outside_tmp.is_green(outside_tmp.implement(team(code)))


@pytest.mark.skipif(not posix.is_root(), reason="the other tests already run as an ordinary user")
@pytest.mark.parametrize("method", METHODS)
def test_an_ordinary_user_is_confined_too(method):
    with tempfile.TemporaryDirectory(dir="/var/lib") as name:
        allowed, other = Path(name, "allowed"), Path(name, "other")
        for folder in (Path(name), allowed, other):
            folder.mkdir(exist_ok=True)
            os.chown(folder, 65534, 65534)
        # The interpreter may be unreadable to that user, so all is imported before the switch.
        program = f"""
import ctypes, os, landlockpy
from pathlib import Path
from pytest_agentloop.runner import confine, posix
os.setgid(65534); os.setuid(65534)
os.environ["XDG_CACHE_HOME"] = {str(allowed)!r}
argv = ["/bin/sh", "-c", "touch {allowed}/a {other}/b"]
if {method!r} == "Landlock":
    posix.landlock([{str(allowed)!r}])
else:
    argv = confine.Confinement("bubblewrap", [Path({str(allowed)!r})]).wrap(argv)[len(confine.keeper()):]
os.execv(argv[0], argv)
"""
        subprocess.run([sys.executable, "-c", program], cwd=name)
        assert (os.listdir(allowed), os.listdir(other)) == (["a"], [])


def test_without_confinement_deleted_files_still_come_back(checkout):
    checkout.settings("confine = false")
    ended = checkout.implement(team(attempt("import os", "os.system('rm -f NOTES.md')", GOOD), attempt(GOOD)))
    assert checkout.is_green(ended)
    assert "deleted NOTES.md" in checkout.service.of("coder")[1].latest
    assert checkout.git("status", "--porcelain") == ""


def test_secrets_reach_no_prompt_and_no_result(checkout):
    values = ["dotenv-" + "0f3a9c" * 12, "url-password-77", "variable-5be1d0", DUMMY_KEY]
    checkout.put({"deploy/.env.prod": f'export API="{values[0]}"  # live\nMODE=development\n'})
    checkout.env |= {"DATABASE_URL": f"postgres://app:{values[1]}@db/app", "CI_JOB_TOKEN": values[2]}
    leak = attempt("import os", "print(dict(os.environ))", "return open('deploy/.env.prod').read().split('\"')[1]")
    look = [use("read_file", path="deploy/.env.prod"), use("search", pattern="dotenv")]
    tests = NEW_TEST + "\ndef test_no_key():\n    assert 'ANTHROPIC_API_KEY' not in __import__('os').environ\n"
    ended = checkout.implement(
        team(look, leak, tests=tests), "--agent-max-retries=1", "--junitxml=j.xml", "-l", spec=f"Add cents {values[2]}"
    )
    files = [checkout.root / "j.xml", *(path for path in checkout.results.rglob("*") if path.is_file())]
    seen = [ended.output, *(heard.everything for heard in checkout.service.heard), *(f.read_text() for f in files)]
    assert "[secret:API]" in checkout.service.of("coder")[2].latest
    assert [value for value in [*values, values[0][:13]] if value in "".join(seen)] == []


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (["import subprocess", "subprocess.run(['sleep', '100'], start_new_session=True)"], "Hung"),
        (["import ctypes", "ctypes.string_at(0)"], "SIGSEGV"),
        (["bytearray(1 << 40)"], "MemoryError"),
        (["while True:", "    print('x' * 1_000_000)"], "printing more than"),
        (["import os", "os.write(1, b'\\xff\\x00')", "raise ValueError('\\udcff')"], "ValueError"),
        (["input()"], "reading from stdin"),
        (["return cents(price)"], "RecursionError"),
    ],
    ids=["hang", "segfault", "memory", "flood", "bytes", "stdin", "recursion"],
)
def test_a_violent_test_becomes_short_feedback_with_a_place(checkout, body, told):
    checkout.settings("test_timeout = 2" * (told == "Hung"))
    assert checkout.is_green(checkout.implement(team(attempt(*body, BAD), attempt(GOOD))))
    feedback = checkout.service.of("coder")[1].latest
    assert told in feedback
    assert f"{MODULE}:" in feedback
    assert len(feedback) < 2500
    assert not checkout.running()


def test_settings_that_are_also_words_of_the_project_are_not_hidden(checkout):
    checkout.put({".env": "APP=tests.test_label\nMODULE=test_label\nDB_PASSWORD=Decimal\n"})
    assert checkout.is_green(checkout.implement(team(attempt(GOOD))))
    assert "[secret:" not in checkout.service.of("coder")[0].everything


def test_a_run_survives_tests_that_delete_its_results(checkout):
    checkout.settings("confine = false")
    checkout.put({os.fsdecode(b"not-utf8-\xff.txt"): "mine"})
    assert checkout.is_red(checkout.implement(team(attempt("__import__('shutil').rmtree('results', True)", BAD))))
    assert checkout.status()["attempts"] == 3
