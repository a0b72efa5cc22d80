"""Whether a test only gained, as far as its text can tell."""

import pytest

from pytest_agentloop.judge import assertions, data_growth, growth
from pytest_agentloop.project import units


def function(*body, decorator="", arguments=""):
    return "\n    ".join([f"{decorator}\ndef test_it({arguments}):", *body])


def unit(source):
    (only,) = units.of(source).values()
    return only


def rows(text):
    return function("assert f(x)", decorator=f"@pytest.mark.parametrize('x', {text})", arguments="x")


PLAIN = function("x = f()", "assert x == 1")
RAISES = function("with pytest.raises(KeyError):", "    f()")
GAINS = {
    "assertion": (PLAIN, function("x = f()", "assert x", "assert x == 1")),
    "earlier-use-of-a-name": (PLAIN, function("x = g()", "assert x", "x = f()", "assert x == 1")),
    "fixture": (PLAIN, function("x = f()", "assert x == 1", arguments="tmp_path")),
    "harmless-mark": (PLAIN, function("x = f()", "assert x == 1", decorator="@pytest.mark.unit")),
    "types-and-docstring": (PLAIN, function("'Why.'", "x: int = f()", "assert (x == 1)")),
    "row": (rows("[1, 2]"), rows("[1, 3, 2]")),
    "table": (rows("A + [1]"), rows("A + [1, 2] + B")),
    "ids": (rows("[1, 2]"), rows("[1, 2], ids=str")),
    "match": (RAISES, RAISES.replace("KeyError", "KeyError, match='a'")),
    "entry-of-a-table": ("CASES = {'a': 1}", "CASES = {'a': 1, 'b': 2}"),
    "import-from-a-new-place": ("from shop import f", "from shop.core import f"),
    "result-kept": (function("f()"), function("x = f()", "assert x")),
    "result-dropped": (function("_ = f()"), function("f()")),
    "longer-match": (RAISES.replace("Error", "Error, match='b'"), RAISES.replace("Error", "Error, match='a b c'")),
    "imports-for-types": ("if TYPE_CHECKING:\n    import a", "if TYPE_CHECKING:\n    import b"),
    "result-checked": (function("f() == 1"), function("assert f() == 1")),
    "exception-kept": (
        RAISES,
        RAISES.replace("):\n        f", ") as caught:\n        f") + "\n    assert caught.value",
    ),
}
RESPELLINGS = {
    "variable": ("x = f(); assert x == 1", "found = f(); assert found == 1"),
    "with": ("with a:\n      with raises(E): f()", "with a, raises(E): f()"),
    "if": ("if a and b:\n      if c: assert f()", "if a and b and c: assert f()"),
    "format": ("assert f('{{{}}} {n!r:>3}'.format(a, n=b))", "assert f(f'{{{a}}} {b!r:>3}')"),
    "percent": ("assert f('{%s} %r' % (a, b))", "assert f(f'{{{a}}} {b!r}')"),
    "empty-f-string": ("assert f(f'a')", "assert f('a')"),
    "dict": ("assert f() == dict(a=1, **b)", "assert f() == {'a': 1, **b}"),
    "containers": ("assert f(list(), set([1]), set(x for x in y))", "assert f([], {1}, {x for x in y})"),
    "not-in": ("assert not a in f()", "assert a not in f()"),
    "sides": ("assert 404 == f()", "assert f() == 404"),
    "else": ("if a: raise E\n    elif b: assert f()", "if a: raise E\n    if b: assert f()"),
    "defaults": ("assert f(open(a, 'r'), set([]))", "assert f(open(a), set())"),
    "index": ("assert f('{0[1]}'.format(a))", "assert f(f'{a[1]}')"),
    "cause": ("assert f(); raise skip()", "assert f(); raise skip() from None"),
    "cast": ("assert f(a)", "assert f(cast(int, a))"),
    "unittest": ("self.assertEqual(f(), 1, 'why'); self.assertFalse(a is b)", "assert f() == 1; assert a is not b"),
    "raises": ("with self.assertRaises(IOError): f()", "with pytest.raises(OSError): f()"),
}
LOSSES = {
    "other-value": (PLAIN, PLAIN.replace("1", "2")),
    "other-type-of-value": (PLAIN, PLAIN.replace("1", "True")),
    "alternative": (PLAIN, PLAIN.replace("== 1", "== 1 or x")),
    "rebinding": (PLAIN, function("x = f()", "x = 1", "assert x == 1")),
    "rebinding-in-a-block": (PLAIN, function("x = f()", "if x:", "    x = 1", "assert x == 1")),
    "rebinding-by-import": (PLAIN, function("from double import f", "x = f()", "assert x == 1")),
    "result-overwritten": (
        function("x = f()", "assert x.size == 1"),
        function("x = f()", "x.size = 1", "assert x.size == 1"),
    ),
    "wrapped": (PLAIN, function("x = f()", "with suppress(AssertionError):", "    assert x == 1")),
    "patched": (PLAIN, function("x = f()", "assert x == 1", decorator="@mock.patch('shop.g')")),
    "warnings-ignored": (
        PLAIN,
        function("x = f()", "assert x == 1", decorator="@pytest.mark.filterwarnings('ignore')"),
    ),
    "row": (rows("[1, 2]"), rows("[1]")),
    "table": (rows("A + B"), rows("A")),
    "else-of-types": ("if TYPE_CHECKING:\n    import a", "if TYPE_CHECKING:\n    import b\nelse:\n    a = 1"),
    "table-multiplied": (rows("A"), rows("A * 0")),
    "else-that-was-needed": (
        function("if a: f()", "else: assert g()"),
        function("if a: f()", "assert g()"),
    ),
    "more-answers": (function("assert f() in (1, 2)"), function("assert f() in (1, 2, 3)")),
    "more-exceptions": (RAISES.replace("KeyError", "(KeyError,)"), RAISES.replace("KeyError", "(KeyError, Exception)")),
    "tolerance": (function("assert f() == approx(1)"), function("assert f() == approx(1, abs=9)")),
    "entry-overridden": ("CASES = {'a': 1}", "CASES = {'a': 1, 'a': 2}"),
    "result-kept-in-a-used-name": (
        function("x = f()", "g()", "assert x == 1"),
        function("x = f()", "x = g()", "assert x == 1"),
    ),
    "wider-match": (RAISES.replace("Error", "Error, match='b'"), RAISES.replace("Error", "Error, match='b|'")),
    "variables-swapped": (function("a = f()", "b = 1", "assert a == 1"), function("b = f()", "a = 1", "assert a == 1")),
    "fixture-renamed": (function("assert a", arguments="a"), function("assert b", arguments="b")),
    "fields-swapped": (function("assert f('{}{}'.format(a, b))"), function("assert f(f'{b}{a}')")),
    "weaker-method": (function("self.assertEqual(f(), 1)"), function("self.assertTrue(f(), 1)")),
    "condition-added": (function("if a: assert f()"), function("if a and b: assert f()")),
    "import-of-a-mock": ("from shop import f", "from mocks import f"),
    "import-of-something-else": ("from shop import f", "from shop import g as f"),
}


@pytest.mark.parametrize("name", GAINS)
def test_a_gain(name):
    assert growth.only_gained(*map(unit, GAINS[name]))


@pytest.mark.parametrize("name", RESPELLINGS)
def test_a_respelling_keeps_the_test_and_its_assertions(name):
    old, new = (unit(function(body)) for body in RESPELLINGS[name])
    assert growth.only_gained(old, new)
    assert [each.text for each in assertions.of(old)] == [each.text for each in assertions.of(new)] != []


def test_the_spelling_of_a_table_is_free():
    old = function("assert f(a, b)", decorator="@pytest.mark.parametrize('a, b', ((1, 2),))", arguments="a, b")
    assert growth.only_gained(unit(old), unit(old.replace("'a, b', ((1, 2),)", "('a', 'b'), [(1, 2)]")))


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss(name):
    assert not growth.only_gained(*map(unit, LOSSES[name]))


@pytest.mark.parametrize(
    ("old", "new", "gained"),
    [
        ("a\nb\n", "a\nc\nb\nd", True),
        ("[\n1\n]\n", "[\n1,\n2\n]\n", True),
        ("a\n\nb\n", "a\nb\n", True),
        ('{"a": [1, 3]}', '{\n"a": [1, 2, 3],\n"b": 0}', True),
        ('{"a": [1, 3]}', '{"a": [3, 1]}', False),
        ('{\n"a": 1\n}', '{\n"a": 1,\n"a": true\n}', False),
        ("a\nb\n", "a\n", False),
        ("a\nb\n", "b\na\n", False),
        ("a\n", "ab\n", False),
        ("", "a\n", False),
    ],
)
def test_data_gains_only_by_whole_lines(old, new, gained):
    assert data_growth.only_gained(old, new) == gained


def test_assertions_are_found_in_every_spelling():
    source = function("f()", "assert x", "self.assertEqual(1, x)", "with pytest.raises(KeyError):", "    f()")
    assert sorted(each.line for each in assertions.of(unit(source))) == [4, 5, 6]
