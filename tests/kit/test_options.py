"""An option that `submit` accepts reaches the record. A new one must be given its values here."""

import pytest

from jobworker.job import OptionValues, StoredOptions
from jobworker.spec.options import Options
from jobworker.testing import Kit

# These choose the job, or are stored beside its record.
NOT_IN_A_RECORD = {"key", "on_existing", "on_end"}
TWO_VALUES = {
    "name": ("one", "other"),
    "labels": ({"team": "data"}, None),
    "priority": (5, 0),
    "delay": (60, 70),
    "run_timeout": (60, None),
    "deadline": (600, None),
    "warn_after": (60, None),
    "retries": (1, 2),
    "retry_delay": (60, 0),
    "retry_on": ("infrastructure", "any"),
    "retry_backoff": (2.0, 1.0),
    "retry_max_delay": (600, None),
    "poke_interval": (60, None),
    "approval": ("Go?", None),
    "repair": (True, False),
    "dimensions": ({"hardware": "gpu"}, {"hardware": "cpu"}),
    "slices": ([{"wait": 60}, {}], [{"wait": 70}, {}]),
    "after": (["first"], ["first", "second"]),
    "when": ("ended", "succeeded"),
}


@pytest.fixture
def submit():
    """Gives a cancelled job that has each option's first value, or else the one that is passed."""
    with Kit() as kit:
        upstream = {name: kit.client.submit("etl", {}) for name in ("first", "second")}

        def submit(**given):
            options = {name: first for name, (first, _) in TWO_VALUES.items()} | given
            options["after"] = [upstream[name] for name in options["after"]]
            return kit.client.submit("etl", {}, **options).cancel()

        yield submit


def stored(job):
    return {name: getattr(job._record, name) for name in (*StoredOptions.__struct_fields__, "slices")}


def test_the_keywords_are_the_options_that_are_checked():
    assert OptionValues.__annotations__.keys() == Options.model_fields.keys()
    assert OptionValues.__annotations__.keys() - NOT_IN_A_RECORD == TWO_VALUES.keys()


@pytest.mark.parametrize("name", TWO_VALUES)
def test_an_option_is_stored_and_a_rerun_replaces_it(submit, name):
    other = {name: TWO_VALUES[name][1]}
    old, new = stored(submit(key="old")), stored(submit(key="new", **other))
    assert old != new
    assert stored(submit(key="old", on_existing="rerun", **other)) == new


def test_a_duration_is_stored_in_milliseconds(submit):
    record = stored(submit())
    durations = [name for name, hint in OptionValues.__annotations__.items() if "timedelta" in str(hint)]
    in_record = {name: record["after_delay" if name == "delay" else name] for name in durations}
    assert in_record == {name: 1000 * TWO_VALUES[name][0] for name in durations} != {}
