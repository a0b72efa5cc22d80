"""Model-written code can neither reach the user's files and secrets nor bring the run down."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pytest_agentloop.sandbox import confine, system

from .checkout import DUMMY_KEY
from .service import use
from .shop import BAD, GOOD, MODULE, NEW_TEST, attempt, team

METHODS = [
    pytest.param("bubblewrap", marks=pytest.mark.skipif(confine.best_method() != "bubblewrap", reason="needs bwrap")),
    pytest.param("Landlock", marks=pytest.mark.skipif(not system.has_landlock(), reason="needs Landlock")),
]
# A test of the project's own, which writes down what it was able to do.
PROBE = """import os, pathlib

def can(mode, path):
    try:
        with open(path, mode) as file:
            return "a" in mode or bool(file.read())
    except OSError:
        return False

def test_probe():
    home, checkout = pathlib.Path.home(), pathlib.Path({checkout!r})
    reads = [home / ".aws/credentials", home / ".kube/config", *checkout.glob("results/*/journal.jsonl")]
    writes = [home / "diary.txt", home / "shared/x", checkout / "todo.txt", checkout / ".git/config"]
    able = [f"read {{path.name}}" for path in reads if can("r", path)]
    able += [f"write {{path.name}}" for path in writes if can("a", path)]
    able += [name for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY") if name in os.environ]
    (home / ".cache/able").write_text(", ".join(able))
    assert open("data/prices.txt").read() == "mine"
"""
NOBODY = 65534
# That user may be unable to read this Python, so all is imported first and the keeper is left out.
AS_NOBODY = f"""
import ctypes, os, pathlib, sys, landlockpy
from pytest_agentloop.sandbox import confine, system

method, allowed, other = sys.argv[1:]
os.setgid({NOBODY}), os.setuid({NOBODY})
argv = ["/bin/sh", "-c", f"touch {{allowed}}/new {{other}}/new"]
if method == "Landlock":
    system.landlock({{"/": "read", allowed: "write"}})
else:
    argv = confine.wrap(method, {{pathlib.Path(allowed): "write"}}, argv)[len(confine._keeper({{}})) :]
os.execv(argv[0], argv)
"""
ONE_TEST = NEW_TEST.partition("\n\ndef test_thousands")[0]
CARELESS = "__import__('os').system('rm -rf todo.txt NOTES.md data .git')"


def hide_bubblewrap(checkout):
    checkout.put({"../bin/bwrap": "#!/bin/sh\nexit 1\n"})
    (checkout.folder / "bin/bwrap").chmod(0o755)
    checkout.env["PATH"] = f"{checkout.folder / 'bin'}:{checkout.env['PATH']}"


def with_private_files(checkout):
    checkout.put({".git/info/exclude": "data/\n", "todo.txt": "mine", "data/prices.txt": "mine"})


@pytest.mark.parametrize("method", METHODS)
def test_tests_reach_only_what_the_settings_open(checkout, method):
    if method == "Landlock":
        hide_bubblewrap(checkout)
    checkout.put({f"../home/{name}": "mine" for name in (".aws/credentials", ".kube/config", "diary.txt", "shared/x")})
    checkout.put({"tests/test_probe.py": PROBE.format(checkout=str(checkout.root))})
    checkout.settings("confine_readable = ['~/.kube']\nconfine_writable = ['~/shared']\npass_env = ['OPENAI_API_KEY']")
    checkout.env["OPENAI_API_KEY"] = "dummy-key-for-tests"
    with_private_files(checkout)
    ended = checkout.implement(team(attempt(CARELESS, BAD), attempt(GOOD)))

    assert checkout.is_green(ended)
    assert f"confinement: {method}" in ended.output
    assert (checkout.home / ".cache/able").read_text() == "read config, write x, OPENAI_API_KEY"
    assert (checkout.git("status", "--porcelain"), checkout.text("data/prices.txt")) == ("?? todo.txt", "mine")
    assert (checkout.leftovers(), list((checkout.folder / "scratch").glob("agentloop-*"))) == ([], [])


@pytest.mark.skipif(not system.is_root(), reason="the other tests run as an ordinary user already")
@pytest.mark.parametrize("method", METHODS)
def test_an_ordinary_user_is_confined_too(method):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        allowed, other = Path(name, "allowed"), Path(name, "other")
        for folder in (Path(name), allowed, other):
            folder.mkdir(exist_ok=True)
            os.chown(folder, NOBODY, NOBODY)
        subprocess.run([sys.executable, "-c", AS_NOBODY, method, allowed, other], cwd=name)
        assert (os.listdir(allowed), os.listdir(other)) == (["new"], [])


@pytest.mark.skipif(not system.has_landlock(), reason="needs Landlock")
def test_a_checkout_in_shared_memory_is_no_device():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as mine:
        argv = confine.wrap("Landlock", {}, ["sh", "-c", f"echo a > /dev/null && echo b > {mine.name} || echo no"])
        assert (subprocess.run(argv, capture_output=True).stdout, mine.read()) == (b"no\n", b"")


def test_the_copy_still_protects_where_there_is_no_confinement_and_no_fork(checkout, monkeypatch):
    monkeypatch.setattr(system, "LINUX", False)
    checkout.settings("confine = false")
    with_private_files(checkout)
    checkout.put({os.fsdecode(b"not-utf8-\xff.txt"): "mine"})
    status = checkout.git("status", "--porcelain")
    ended = checkout.implement(team(attempt(CARELESS, GOOD), attempt(GOOD)))

    assert checkout.is_green(ended)
    assert "confinement: none" in ended.output
    assert "deleted NOTES.md" in checkout.service.of("coder")[1].latest
    assert (checkout.git("status", "--porcelain"), checkout.text("data/prices.txt")) == (status, "mine")
    assert (checkout.leftovers(), checkout.running()) == ([], [])


def test_secrets_reach_no_prompt_and_no_result(checkout):
    values = ["dotenv-" + "0f3a9c" * 12, "url-password-77", "variable-5be1d0", "toml&secret-41c7", DUMMY_KEY]
    # What is also a word of the project must stay readable.
    checkout.put({"deploy/.env.prod": f'export API="{values[0]}"  # live\nDB_PASSWORD=Decimal\n'})
    checkout.put({"secrets.toml": f'token = "{values[3]}"\n'})
    checkout.env |= {"DATABASE_URL": f"postgres://app:{values[1]}@db/app", "CI_JOB_TOKEN": values[2]}
    leak = attempt(
        "import os",
        "print(dict(os.environ), open('secrets.toml').read())",
        "return open('deploy/.env.prod').read().split('\"')[1]",
    )
    look = [use("read_file", path="deploy/.env.prod"), use("run", command="env; cat deploy/.env.prod secrets.toml")]
    options = ("--agent-max-retries=1", "--junitxml=j.xml", "-o", "junit_logging=all", "-l")
    ended = checkout.implement(team(look, leak, tests=NEW_TEST), *options, spec=f"Add cents {values[2]}")

    files = [checkout.root / "j.xml", *(path for path in checkout.results.rglob("*") if path.is_file())]
    seen = [ended.output, *(heard.everything for heard in checkout.service.heard), *(f.read_text() for f in files)]
    assert "[secret:API]" in checkout.service.of("coder")[2].latest
    assert "import Decimal" in checkout.service.of("coder")[0].everything
    assert [value for value in [*values, values[0][:13], "secret-41c7"] if value in "".join(seen)] == []


def test_each_violent_test_becomes_short_feedback_with_a_place(checkout):
    violence = {
        "SIGSEGV": ["import ctypes", "ctypes.string_at(0)"],
        "MemoryError": ["bytearray(1 << 40)"],
        "printing more than": ["while True:", "    print('x' * 1_000_000)"],
        "ValueError": ["import os", "os.write(1, b'\\xff\\x00')", "raise ValueError('\\udcff')"],
        "reading from stdin": ["input()"],
        "RecursionError": ["return cents(price)"],
    }
    attempts = [attempt(*body, BAD) for body in violence.values()]
    assert checkout.is_green(
        checkout.implement(team(*attempts, attempt(GOOD), tests=ONE_TEST), "--agent-max-retries=6")
    )

    for told, heard in zip(violence, checkout.service.of("coder")[1:], strict=True):
        assert told in heard.latest
        assert f"{MODULE}:" in heard.latest
        assert len(heard.latest) < 2500


def test_a_hang_is_located_and_its_processes_are_ended(checkout):
    checkout.settings("test_timeout = 4")
    hangs = attempt("import subprocess", "subprocess.run(['sleep', '100'], start_new_session=True)")
    assert checkout.is_green(checkout.implement(team(hangs, attempt(GOOD), tests=ONE_TEST)))
    feedback = checkout.service.of("coder")[1].latest
    assert ("Hung" in feedback, f"{MODULE}:" in feedback) == (True, True)
    assert not checkout.running()
