import subprocess
import sys
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobworker.spec.expressions import ExpressionError, MissingPath, parse, value_at

SCOPE = {
    "body": {"items": [{"n": 1}, {"n": 2}], "rows": 3, "text": "3", "no": "False", "nil": None, "a.b": 1.5},
    "after": {"load-data": {"ok": True}, "2nd": 2, "load[0]": "first", "größe": 7},
}


def strict(text):
    return parse(text).strict(partial(value_at, SCOPE))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("body.items[1].n", 2),
        ("body.items.0.n", 1),
        ("body.items[-1]", {"n": 2}),
        ("body.items | length", 2),
        ("after.load-data.ok", True),
        ("after.2nd", 2),
        ("after.größe", 7),
        ("after['load[0]']", "first"),
        ('body["a.b"] == 1.5', True),
        ("'a.b-c ü'", "a.b-c ü"),
        ("-1.5 < body.rows <= 3", True),
        ("1 < body.rows < 3", False),
        ("body.text | int == body.rows", True),
        ("body.no | lower != 'false'", False),
        ("body.rows in [1, 3] and 'x' not in body and 'al' in body.no", True),
        ("body.nil == null and body.rows != none", True),
        ("body.nil or 'other'", "other"),
        ("not body.rows", False),
        ("body.typo if 'typo' in body else 0", 0),
        ("{'n': body.rows, 'pair': (1, true)}", {"n": 3, "pair": [1, True]}),
        ("body.rows\n  > 0\n", True),
    ],
)
def test_a_value_is_the_same_either_way(text, value):
    assert strict(text) == parse(text).lenient(SCOPE) == value


@pytest.mark.parametrize(
    ("text", "lenient", "complaint"),
    [
        ("'failed' if body.error.code else 'done'", "done", "there is no body.error"),
        ("body.row", None, "Did you mean 'rows'"),
        ("body.items[2]", None, "a list of 2"),
        ("body.rows.real", None, "is a number"),
        ("body.__class__", None, "there is no"),
        ("body.errors | length > 0", False, "there is no"),
        ("body.progress >= 100", False, "there is no"),
        ("'x' in body.tags", False, "there is no"),
    ],
)
def test_a_missing_path_is_null_in_a_reply_and_an_error_in_a_workflow(text, lenient, complaint):
    assert parse(text).lenient(SCOPE) == lenient
    with pytest.raises(MissingPath, match=complaint):
        strict(text)


@pytest.mark.parametrize(
    "text", ["body.text == 3", "body.text in [3]", "body.no == false", "body.nil > 0", "1 == true"]
)
def test_values_of_two_kinds_are_not_compared_in_a_workflow(text):
    assert parse(text).lenient(SCOPE) is False
    with pytest.raises(ExpressionError, match="cannot be compared"):
        strict(text)


@pytest.mark.parametrize(
    "text", ["body.text > 0", "not body.no", "body.no | int", "body.rows | length", "1 in body.text"]
)
def test_no_answer_is_guessed(text):
    with pytest.raises(ExpressionError):
        strict(text)
    with pytest.raises(ExpressionError):
        parse(text).lenient(SCOPE)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "end of expression"),
        ("body.a = 1", "unexpected '='"),
        ("body.a && body.b", "unexpected char"),
        ("body.a }} b", "unexpected"),
        ("body.a + 1", "not allowed"),
        ("body.items()", "not allowed"),
        ("body.a | upper", "not allowed"),
        ("body.a | int(0)", "not allowed"),
        ("1 if body.a", "not allowed"),
        ("body[body.a]", "a key is"),
        ("body.a is defined", "no `is`"),
        ("${body.a} > 0", "bare"),
        ("{{ body.a }}", "bare"),
        ("bdy.a", "Did you mean 'body'"),
        ("body.a == done", "needs quotes"),
        ("(" * 1000 + "1" + ")" * 1000, "nested too deeply"),
        ("not " * 100 + "1", "nested too deeply"),
        ("1" * 5000, "at most 4,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_when_it_is_read(text, complaint):
    with pytest.raises(ExpressionError, match=complaint):
        parse(text, ["body"])


def test_it_lists_what_it_reads():
    expression = parse("after.a-b.outputs.n[0] if item else after.a-b.outputs.n[0] > index")
    assert set(expression.paths) == {("after", "a-b", "outputs", "n", 0), ("item",), ("index",)}
    assert expression.names == {"after", "item", "index"}


WORDS = "body .items .rows .text [ ] ( ) { } : , 0 1.5 - 'a' ' \\ == < in not and if else | int length null"


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*WORDS.split(), " ", " "]), max_size=8).map("".join))
def test_any_text_gives_a_value_or_our_error(text):
    with suppress(ExpressionError):
        assert strict(text) == parse(text).lenient(SCOPE)


def test_jinja_is_not_imported_until_it_is_needed():
    code = "import sys, jobworker.spec.expressions; assert 'jinja2' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
