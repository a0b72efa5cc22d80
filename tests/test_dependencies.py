"""Declared dependencies are found, locked and installed, by the real uv, from a local folder of wheels."""

import shutil
import site
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from pytest_agentloop.project import dependencies

from .checkout import PROGRAMS
from .shop import GOOD, MODULE, SPEC, module, saves, team

UV = shutil.which("uv", path=PROGRAMS) or shutil.which("uv")
USES_IT = module("import till_money", "assert till_money.READY", GOOD)


def pyproject(*needs):
    project = f'[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {list(needs)}\n'
    return f'{project}\n[tool.pytest.ini_options]\npythonpath = ["."]\n\n[tool.agentloop]\nchallenges = 0\n'


class Files:
    """As much of a tree as the module reads."""

    def __init__(self, files):
        self.files = files

    def __contains__(self, path):
        return path in self.files

    def text(self, path):
        return self.files.get(path, "")

    def patch_to(self, other):
        return [path for path in {**self.files, **other.files} if self.text(path) != other.text(path)]


@pytest.fixture
def python(checkout):
    """That of an environment inside the checkout, which borrows this one's packages."""
    wheels, prefix = checkout.folder / "wheels", checkout.root / ".venv"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "till_money-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("till_money.py", "READY = True\n")
        wheel.writestr("till_money-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: till-money\nVersion: 1.0\n")
        wheel.writestr(
            "till_money-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("till_money-1.0.dist-info/RECORD", "")
    venv.create(prefix, symlinks=True)
    borrowed = "".join(f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
    (next(prefix.glob("lib/*/site-packages")) / "borrowed.pth").write_text(borrowed)
    (prefix / ".gitignore").write_text("*\n")
    checkout.env |= {"UV_FIND_LINKS": str(wheels), "UV_OFFLINE": "1"}
    checkout.save({"pyproject.toml": pyproject(), "uv.toml": "no-index = true\n"})
    return prefix / "bin" / Path(sys.executable).name


@pytest.mark.skipif(not UV, reason="needs uv")
def test_uv_locks_and_installs_only_with_approval(checkout, python):
    assert checkout.run(UV, "lock", "--python", python).code == 0
    checkout.save()
    misspelled = saves({"pyproject.toml": pyproject("till-monee"), MODULE: USES_IT})
    mended = saves({"pyproject.toml": pyproject("till-money"), "uv.lock": checkout.text("uv.lock") + "# forged\n"})
    checkout.script(team(misspelled, mended))
    waiting = checkout.run(python, "-m", "pytest", f"--agent-implement={SPEC}")
    assert waiting.code == 2, waiting.output
    assert "uv lock" in waiting.output

    ended = checkout.run(python, "-m", "pytest_agentloop", "resume", "--agent-allow-install")
    assert ended.code == 0, ended.output
    assert "No solution found" in checkout.service.of("coder")[1].latest
    assert any(checkout.root.glob(".venv/lib/*/site-packages/till_money.py"))
    assert {"pyproject.toml", "uv.lock"} < checkout.committed()
    assert "till-money" in checkout.text("uv.lock")
    assert "forged" not in checkout.text("uv.lock")


@pytest.mark.parametrize(
    ("path", "text", "optional"),
    [
        ("requirements.txt", "# tools\n-r base.txt\ntill_money==1 \\\n  --hash=sha256:0  # why\n", False),
        ("dev-requirements.txt", "till-money\n", True),
        ("docs/requirements.txt", "till-money\n", True),
        ("docker/requirements.txt", "till-money\n", False),
        ("setup.cfg", "[options]\ninstall_requires =\n  till-money>=1\n", False),
        ("setup.py", "setup(install_requires=['till-money', *more])\n", False),
        ("pyproject.toml", "[project.optional-dependencies]\ncash = ['till-money']\n", True),
        ("pyproject.toml", "project = 1\n[dependency-groups]\ndev = ['till-money', {include-group = 'a'}]\n", True),
        ("pyproject.toml", "[tool.poetry.dependencies]\npython = '^3.11'\ntill-money = '^1'\n", False),
    ],
)
def test_declarations_are_found(path, text, optional):
    [found] = dependencies.added(Files({}), Files({path: text}))
    assert (found.name, found.is_optional, found.is_lacking) == ("till-money", optional, True)


@pytest.mark.parametrize(
    ("manifest", "outdated"),
    [(pyproject(), ["uv.lock"]), (pyproject("a>1"), ["uv.lock"]), (pyproject("a") + "[tool.ruff]\n", [])],
    ids=["removed", "changed", "another-table"],
)
def test_a_lock_file_follows_its_manifest(manifest, outdated):
    before, after = (Files({"uv.lock": "", "member/pyproject.toml": text}) for text in (pyproject("a"), manifest))
    assert dependencies.outdated_locks(before, after) == outdated


@pytest.mark.parametrize(
    ("lock", "start", "end"),
    [("uv.lock", "uv sync", "--group=test"), ("poetry.lock", "poetry install", "--only=main,test"), ("", "", " a")],
)
def test_the_projects_own_tool_installs(lock, start, end):
    head = Files({lock: "", "pyproject.toml": "[dependency-groups]\ntest = ['a']\n"})
    [command] = dependencies.install_commands(head, dependencies.added(Files({}), head))
    assert " ".join(command.words).startswith(start)
    assert " ".join(command.words).endswith(end)


def test_the_coder_is_not_blamed_for_the_network_or_the_disk():
    refusal = "ERROR: No matching distribution found for a"
    assert dependencies.blames_declaration(refusal)
    assert not dependencies.blames_declaration(f"WARNING: Retrying (Retry(total=4)) after connection broken\n{refusal}")
    assert not dependencies.blames_declaration("error: Failed to install: Permission denied")


def test_a_lock_file_keeps_its_way_to_a_local_package(tmp_path):
    old = b'url = "../lib"\n'
    new = f'url = "../../../../{tmp_path.name}/lib"\nother = "../new"\n'.encode()
    assert dependencies.with_paths_restored(old, new, tmp_path / "app") == old + b'other = "../new"\n'
