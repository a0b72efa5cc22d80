"""Edits keep a file's form, merges keep both sides, and pruning takes out only what was added."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_agentloop.project import form, pruning
from pytest_agentloop.project.files import EXECUTABLE, File
from pytest_agentloop.project.lines import Conflict, hunks, merge, merge_lines

from .properties import examples

# The path, the encoding, and what comes before the text.
FORMS = [
    ("a.py", "utf-8", b""),
    ("a.py", "utf-8", codecs.BOM_UTF8),
    ("a.py", "cp1252", b"# coding: cp1252\n"),
    ("a.txt", "utf-16-le", codecs.BOM_UTF16_LE),
    ("a.txt", "utf-16-be", codecs.BOM_UTF16_BE),
]
ENDS = st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=2, max_size=6)
FATES = st.lists(st.sampled_from(["stays", "goes", "changes", "gains"]), min_size=8, max_size=8)


@examples(60)
@given(kind=st.sampled_from(FORMS), ends=ENDS, is_finished=st.booleans(), data=st.data())
def test_an_edit_changes_no_byte_outside_its_line(kind, ends, is_finished, data):
    path, encoding, start = kind
    lines = [f"v{number} = 'é\x0c'{end}" for number, end in enumerate([*ends, "\n" if is_finished else ""])]
    old, target = File(start + "".join(lines).encode(encoding), EXECUTABLE), data.draw(st.integers(0, len(ends) - 1))
    text = form.text(path, old)

    new = form.rewritten(path, old, text.replace(f"v{target} ", "à "))

    assert "\r" not in text
    assert form.rewritten(path, old, text) == old
    assert new.data.startswith(start + "".join([*lines[:target], "à = 'é"]).encode(encoding))
    assert new.data.endswith("".join(lines[target + 1 :]).encode(encoding))
    assert new.mode == EXECUTABLE


def test_an_encoding_is_declared_only_in_the_first_two_lines():
    text = "# Prices\n\n# coding: cp1252\nSIGN = '€'\n"
    assert form.text("a.py", File(text.encode())) == text


def test_a_character_that_the_encoding_lacks_is_refused():
    with pytest.raises(ValueError, match="Use an escape"):
        form.rewritten("a.py", File(b"# coding: ascii\n"), "# coding: ascii\nSIGN = '€'\n")


@pytest.mark.parametrize("data", [b"\x89PNG\r\n", b"text\0text"])
def test_a_file_that_is_not_text_is_refused(data):
    with pytest.raises(ValueError, match=r"a\.bin is"):
        form.text("a.bin", File(data))


@examples(40)
@given(old=st.lists(st.sampled_from("abc"), max_size=8), new=st.lists(st.sampled_from("abcd"), max_size=8))
def test_hunks_turn_the_old_lines_into_the_new(old, new):
    lines = list(old)
    for hunk in reversed(hunks(old, new)):
        lines[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
    assert lines == new


def half(name, fates=("stays",) * 8):
    lines = [f"{name} {number}\n".encode() for number in range(8)]
    results = (
        {"stays": line, "goes": b"", "changes": b"new " + line, "gains": line + b"new " + line} for line in lines
    )
    return b"".join(result[fate] for result, fate in zip(results, fates, strict=True))


@examples(30)
@given(ours=FATES, theirs=FATES)
def test_separate_changes_merge_and_can_be_taken_out_again(ours, theirs):
    base = half("top") + b"middle\n" + half("bottom")
    one = half("top", ours) + b"middle\n" + half("bottom")
    other = half("top") + b"middle\n" + half("bottom", theirs)

    both = merge_lines(base, one, other)

    assert both == merge_lines(base, other, one) == half("top", ours) + b"middle\n" + half("bottom", theirs)
    assert merge_lines(one, both, base) == other


def test_changes_that_only_touch_merge():
    assert merge_lines(b"a\nb\n", b"A\nb\n", b"a\nB\n") == b"A\nB\n"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        pytest.param(File(b"a\nx\n"), File(b"a\ny\n"), id="same-line"),
        pytest.param(File(b"a\nb\nx\n"), File(b"a\nb\ny\n"), id="same-place"),
        pytest.param(None, File(b"a\ny\n"), id="deleted"),
    ],
)
def test_a_clash_is_a_conflict_unless_ours_win(ours, theirs):
    with pytest.raises(Conflict):
        merge(File(b"a\nb\n"), ours, theirs)
    assert merge(File(b"a\nb\n"), ours, theirs, ours_win=True) == ours


def test_a_merge_never_joins_two_lines():
    with pytest.raises(Conflict):
        merge_lines(b"a\n", b"a", b"a\nb\n")


def test_a_new_mode_merges_with_new_lines():
    assert merge(File(b"a\n"), File(b"b\n"), File(b"a\n", EXECUTABLE)) == File(b"b\n", EXECUTABLE)


OLD = "from shop import label\n\n\ndef test_old():\n    assert label\n"
KEPT = "\n\ndef test_kept():\n    assert label\n"
METHOD = "\n    def test_gone(self):\n        assert self\n"
FIXTURE = "\n\n@pytest.fixture\ndef till():\n    yield\n"
USES_THE_FIXTURE = "\n\n@pytest.mark.usefixtures('till')\ndef test_kept():\n    assert label\n"


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        pytest.param(OLD, OLD + "\n\ndef test_gone():\n    assert 1\n" + KEPT, OLD + KEPT, id="one-of-two"),
        pytest.param(
            OLD,
            OLD.replace("import label", "import cents, label")
            + "\n\ndef price():\n    return cents('1')\n\n\ndef test_gone():\n    assert price()\n",
            OLD,
            id="its-helper-and-import",
        ),
        pytest.param(OLD, f"{OLD}\n\nclass TestIt:\n    size = 1\n{METHOD}", OLD, id="its-new-class"),
        pytest.param("", "import shop\n\n\ndef test_gone():\n    assert shop\n", "", id="its-new-file"),
        pytest.param(
            "class TestIt(Shared):\n    size = 1\n",
            f"class TestIt(Shared):\n    size = 1\n{METHOD}",
            "class TestIt(Shared):\n    size = 1\n",
            id="not-an-old-class-that-inherits-its-tests",
        ),
        pytest.param(
            "class TestIt(Shared):\n    pass\n",
            f"class TestIt(Shared):{METHOD}",
            "class TestIt(Shared):\n    pass\n",
            id="not-an-old-class-that-was-empty",
        ),
        pytest.param(
            OLD,
            OLD + FIXTURE + "\n\ndef test_gone(till):\n    assert till\n" + USES_THE_FIXTURE,
            OLD + FIXTURE + USES_THE_FIXTURE,
            id="not-a-fixture-that-a-mark-names",
        ),
    ],
)
def test_pruning_takes_a_test_out_with_what_only_it_needed(old, new, left):
    assert pruning.without(old, new, ["test_gone", "TestIt::test_gone", "test_old"]) == left
