"""A value is stored whole, or left out whole with the reason in its place."""

import json

import pytest

from jobworker.backends.outputs import UNAVAILABLE, first_gap, unavailable
from jobworker.operations.outputs import MAX_OUTPUT_BYTES, fit_outputs
from jobworker.redaction import conceal

SECRET = "made-up-secret-of-the-outputs"


def stored(outputs):
    return json.loads(fit_outputs(outputs))


@pytest.mark.parametrize("letter", ["x", "é", "\n", "\x01"])
def test_outputs_of_exactly_the_limit_are_whole_and_one_more_letter_is_left_out(letter):
    size = len(json.dumps(letter, ensure_ascii=False).encode()) - 2
    text = letter * ((MAX_OUTPUT_BYTES - len('{"a":[""]}')) // size)
    assert stored({"a": [text]}) == {"a": [text]}
    assert "outputs.a could not be kept" in first_gap(stored({"a": [text + letter]}))


def test_only_the_value_that_does_not_fit_is_left_out():
    fitted = stored({"rows": ["short"] * 100, "deep": {"log": "x" * 3_000_000, "n": 2}, "last": 1})
    assert "at most 1 MiB" in fitted["deep"].pop("log")[UNAVAILABLE]
    assert fitted == {"rows": ["short"] * 100, "deep": {"n": 2}, "last": 1, "truncated": True}


def test_a_list_is_never_kept_in_part_and_is_read_no_further_than_the_limit():
    class Row:
        reads = 0

        def __str__(self):
            Row.reads += 1
            return "x" * 100

    assert list(stored({"rows": [Row()] * 100_000})["rows"]) == [UNAVAILABLE]
    assert Row.reads < MAX_OUTPUT_BYTES / 100


def test_a_list_of_texts_is_left_out_only_if_it_does_not_fit():
    rows = ["x" * 1021] * 1000
    assert stored({"rows": rows}) == {"rows": rows}
    assert "outputs.rows could not be kept" in first_gap(stored({"rows": rows * 2}))


def test_many_small_keys_past_the_limit_leave_only_the_reason():
    assert set(stored({str(n): "x" * 50 for n in range(30_000)})) == {UNAVAILABLE, "truncated"}


def test_a_secret_is_stored_nowhere_and_what_held_it_is_marked():
    conceal(SECRET)
    given = {"url": f"a?t={SECRET}", "by": {SECRET: 1}, "unread": unavailable(f"no {SECRET}"), "rows": 7}
    assert SECRET not in fit_outputs(given)
    fitted = stored(given)
    assert "secret" in first_gap(fitted["url"])
    assert "secret" in first_gap(fitted["by"])
    assert (fitted["unread"], fitted["rows"]) == (unavailable("no [hidden]"), 7)


def test_a_file_name_that_is_not_unicode_is_not_turned_into_another():
    fitted = stored({"path": b"caf\xe9.csv".decode(errors="surrogateescape")})
    assert "not valid Unicode" in fitted["path"][UNAVAILABLE]


def test_a_secret_that_comes_back_as_a_number_is_not_stored():
    conceal("4815162342108")
    assert "secret" in first_gap(stored({"pin": 4815162342108}))


@pytest.mark.parametrize("value", [False, None, 0, [], {"eu": 3}])
def test_a_runs_own_key_that_gives_no_reason_is_kept_and_marks_nothing(value):
    assert stored({UNAVAILABLE: value}) == {UNAVAILABLE: value}
    assert first_gap({UNAVAILABLE: value}) is None


def test_a_runs_own_truncated_is_not_overwritten():
    assert stored({"truncated": 17, "log": "x" * 2_000_000})["truncated"] == 17
