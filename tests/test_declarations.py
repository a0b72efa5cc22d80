"""The dependencies that a change declares, and whether the environment has them."""

import pytest

from pytest_agentloop.project import dependencies

from .bench import open_project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with open_project(tmp_path_factory.mktemp("declarations")) as opened:
        yield opened


def added(project, files):
    return dependencies.added(project.start, project.tree(files))


@pytest.mark.parametrize("text", ["[broken", "project = 1", '[project]\ndependencies = "abc"'])
def test_a_malformed_manifest_declares_nothing(project, text):
    assert added(project, {"pyproject.toml": text}) == []


def test_what_the_base_declared_is_not_added(project):
    base, head = (project.tree({"requirements.txt": text}) for text in ("coins>=1\n", "till\ncoins >= 1\n"))
    assert [each.name for each in dependencies.added(base, head)] == ["till"]


@pytest.mark.parametrize(
    ("line", "lacking"),
    [("pytest>=8", False), ("pytest<1", True), ("price-lib", True), ("price-lib; python_version < '3'", False)],
)
def test_a_dependency_is_lacking_unless_a_fitting_version_is_installed(project, line, lacking):
    (declared,) = added(project, {"requirements.txt": line})
    assert declared.is_lacking == lacking


def test_a_workspace_keeps_its_lock_file_further_up(project):
    tree = project.tree({"uv.lock": ""})
    assert dependencies.lock_of(tree, "packages/a/pyproject.toml") == "uv.lock"
    assert dependencies.lock_of(tree, "requirements.txt") == ""
