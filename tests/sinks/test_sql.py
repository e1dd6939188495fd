"""The `sql` sink, on SQLite and on a real PostgreSQL."""

import logging
import random
import re
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from jobworker import JobNotFound
from jobworker.config import read_config
from jobworker.errors import ServiceError, Unavailable, Unreachable
from jobworker.job import State, WholeJob
from jobworker.sinks.sql import SqlSink, tables
from jobworker.store.asking import acting_as
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs/operating/history-and-traces.md"
DAY = 86400


class Database:
    def __init__(self, url):
        self.url, self.engine = url, sa.create_engine(url, poolclass=sa.NullPool)

    def table(self, **settings):
        return {"kind": "sql", "url": self.url, **settings}

    def run(self, statement):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement) if isinstance(statement, str) else statement)
            return result.all() if result.returns_rows else None

    def jobs(self):
        exists = sa.inspect(self.engine).has_table("jobworker_jobs")
        return {row.id: row for row in self.run(tables.jobs.select())} if exists else {}

    def states(self):
        return {id: row.state for id, row in self.jobs().items()}


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/jobs.db")


@pytest.fixture
def postgresql(postgres):
    return Database(postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


def sink_for(table, namespace="default"):
    return SqlSink(read_config({"sinks": {"history": table}}).sinks["history"], namespace)


def whole(state, sequence, stamp, **fields):
    fields = {"id": "a", "spec": {}, "outputs": {}, **fields}
    return WholeJob(connection="etl", state=State(state), sequence=sequence, stamp=str(stamp), **fields)


def pass_retention(desk):
    desk.tick(after=15 * DAY)
    desk.engine.sweep()


def is_stored(job):
    try:
        return bool(job.refresh())
    except JobNotFound:
        return False


@contextmanager
def away(database):
    """SQLite cannot open a folder."""
    file = Path(database.engine.url.database)
    file.touch()
    aside = file.rename(file.with_suffix(".aside"))
    file.mkdir()
    yield
    file.rmdir()
    aside.rename(file)


def test_a_night_is_kept_whole_and_the_manuals_queries_read_it(here, database):
    here.config["sinks"]["history"] = database.table()
    here.start()
    write = 'echo "{\\"rows\\": $N}" >"$JOBWORKER_OUTPUTS"'
    steps = {
        "each": {"name": "load", "for_each": [3, 4], "spec": {"script": write, "env": {"N": "${item}"}}},
        "never": {
            "after": ["each"],
            "if": "after.each.outputs.results | length > 5",
            "spec": {"script": "true"},
        },
    }
    client = here.client
    flow = client.submit_workflow({"name": "night", "defaults": {"connection": "here"}, "steps": steps}).wait(
        60
    )
    broken = client.submit("here", {"script": "exit 3"}).wait(60)
    with acting_as("ana"):
        stopped = client.submit("here", {"script": "true"}, name="later", delay="1h", labels={"team": "data"})
        stopped.cancel()
    eventually(lambda: database.states().get(stopped.id) == "cancelled")
    eventually(lambda: database.run("SELECT 1 FROM jobworker_audit"))

    rows = {row.step: row for row in database.jobs().values() if row.workflow == flow.id}
    assert rows.keys() == {"each", "each[0]", "each[1]", "never"}
    item = rows["each[1]"]
    assert (item.spec["env"], item.outputs, item.item_of) == ({"N": "4"}, {"rows": 4}, rows["each"].id)
    assert rows["each"].outputs == {"results": [{"rows": 3}, {"rows": 4}]}
    assert (rows["never"].state, rows["never"].error_kind) == ("cancelled", "skipped")
    assert database.jobs()[broken.id].ended_at.time() == broken.ended_at.time()

    queries = re.search(r"```sql\n(.*?);\n```", MANUAL.read_text(), re.DOTALL)[1].split(";")
    failures, loaded, actions = map(database.run, queries)
    assert failures == [("here", "EXIT_3", 1)]
    assert sum(rows for _, rows in loaded) == 7
    assert [action[1:] for action in actions] == [("ana", "cancel", "later")]


def test_repeats_and_disorder_change_nothing_also_across_a_retry(database):
    life = [
        whole("queued", 1, 100),
        whole("submitting", 2, 100),
        whole("succeeded", 3, 300, outputs={"rows": 1}),
        whole("queued", 4, 400, spec={"mended": True}),
        whole("failed", 5, 500, spec={"mended": True}, error="no"),
    ]
    sink, shuffler = sink_for(database.table()), random.Random(1)
    for _ in range(4):
        for change in shuffler.sample(life * 2, 10):
            sink.send([change])
        (row,) = database.jobs().values()
        assert (row.state, row.spec, row.outputs, row.error) == ("failed", {"mended": True}, {}, "no")
        database.run(tables.jobs.delete())


def test_a_row_follows_a_redis_that_was_restored_or_whose_clock_went_back(desk, database):
    desk.sinks(history=database.table())
    job = desk.submit()
    backup = {key: desk.redis.dump(key) for key in desk.redis.scan_iter(desk.prefix + "*")}
    job.abandon(), job.retry(), job.abandon()
    desk.tick()
    forgotten = database.jobs()[job.id]

    desk.redis.delete(*desk.redis.scan_iter(desk.prefix + "*"))
    for key, value in backup.items():
        desk.redis.restore(key, 0, value)
    desk.tick(after=60)
    assert database.jobs()[job.id] == forgotten
    job.cancel()
    desk.tick()
    assert (database.jobs()[job.id].sequence, database.states()[job.id]) == (2, "cancelled")

    desk.now -= 5000
    job.retry()
    desk.tick(after=10)
    assert database.states()[job.id] == "queued"


def test_two_namespaces_share_the_tables(sqlite):
    sink_for(sqlite.table(), "staging").send([whole("failed", 2, 200)])
    sink_for(sqlite.table(), "production").send([whole("queued", 1, 100)])
    rows = sqlite.run("SELECT namespace, state FROM jobworker_jobs ORDER BY namespace")
    assert rows == [("production", "queued"), ("staging", "failed")]


def test_retention_waits_for_a_database_that_is_away_and_then_goes_on(desk, sqlite):
    desk.sinks(history=sqlite.table())
    had = desk.fail()
    desk.tick()
    with away(sqlite):
        lacked = desk.fail()
        pass_retention(desk)
        assert (is_stored(had), is_stored(lacked)) == (False, True)
        desk.sinks(history=sqlite.table(max_btach=1))  # A table with a typo is set aside.
        pass_retention(desk)
        assert is_stored(lacked)
    desk.sinks(history=sqlite.table())
    desk.tick(after=60)
    desk.tick()
    desk.engine.sweep()
    assert not is_stored(lacked)
    assert [row.spec for row in sqlite.jobs().values()] == [{"job_id": 42}] * 2
    assert [row.target for row in sqlite.run(tables.audit.select().order_by("id"))] == [had.id, lacked.id]


def test_retention_does_not_wait_for_a_sink_that_has_become_another_kind(desk, sqlite, receiver):
    desk.sinks(history=sqlite.table())
    desk.tick()
    receiver.inject("outage", on="deliver", times=1000)
    desk.sinks(history={"kind": "webhook", "url": receiver.url})
    job = desk.fail()
    pass_retention(desk)
    assert desk.report().backlog
    assert not is_stored(job)


def test_passing_the_bound_is_said_and_what_redis_still_has_is_copied_later(desk, sqlite, caplog):
    desk.sinks(history=sqlite.table(max_backlog=6))
    with away(sqlite):
        lost = desk.fail()
        desk.tick(after=15 * DAY)
        recent = [desk.fail() for _ in range(5)]
        desk.tick()
        desk.engine.sweep()
    assert not is_stored(lost)
    assert "sink history is past its max_backlog" in caplog.text
    assert desk.report().dropped == 12
    for _ in range(4):
        desk.tick(after=60)
    assert sqlite.states() == {job.id: "failed" for job in recent}


def test_actions_that_were_dropped_at_the_bound_are_copied_later(desk, sqlite):
    desk.sinks(history=sqlite.table(max_backlog=6))
    with away(sqlite):
        for size in range(10):
            desk.client.set_limit("etl", size)
        desk.tick()
    for _ in range(6):
        desk.tick(after=60)
    assert {row.detail for row in sqlite.run(tables.audit.select())} == {f"max_active={n}" for n in range(10)}


def test_a_new_sinks_copy_of_the_trail_is_in_no_other_sinks_way(desk, sqlite):
    desk.sinks()
    for size in range(10):
        desk.client.set_limit("etl", size)
    desk.sinks(history=sqlite.table())
    desk.tick()
    desk.tick()
    assert len(sqlite.run(tables.audit.select())) == 10
    assert not desk.redis.exists(desk.prefix + "outbox")


def test_a_new_sink_gets_what_came_before_it_and_retention_waits_for_that(desk, sqlite):
    desk.sinks()
    old = desk.client.submit_many("etl", [{"job_id": number + 1} for number in range(520)])
    other = desk.fail("ml")
    for job in old[::50]:
        job.cancel()
    desk.tick(after=15 * DAY)
    assert not desk.redis.exists(desk.prefix + "outbox")

    desk.sinks(history=sqlite.table(connections=["etl"]))
    for _ in range(3):
        desk.engine.sweep()
        desk.tick()
    desk.engine.sweep()
    assert {id: row.spec["job_id"] for id, row in sqlite.jobs().items()} == {
        job.id: number + 1 for number, job in enumerate(old)
    }
    assert len(sqlite.run(tables.audit.select())) == 12
    assert not is_stored(other)


def test_text_that_postgresql_refuses_is_stored_all_the_same(database):
    odd = {"a\0": ["b\0", "\\u0000", "\\\0", "\ud83d", float("nan"), 10**30, "é😀'); --"]}
    sink_for(database.table()).send([whole("failed", 1, 1, error="x\0y", spec=odd, outputs=odd)])
    (row,) = database.jobs().values()
    stored = {"a\ufffd": ["b\ufffd", "\\u0000", "\\\ufffd", "\ufffd", None, 10**30, "é😀'); --"]}
    assert (row.error, row.spec, row.outputs) == ("x\ufffdy", stored, stored)


def test_one_bad_row_is_a_dead_letter_and_a_late_replay_spoils_nothing(desk, postgresql):
    desk.sinks(history=postgresql.table())
    job = desk.submit(name="picky", key="k")
    desk.tick()
    postgresql.run("ALTER TABLE jobworker_jobs ADD CHECK (name <> 'picky' OR state = 'queued')")
    before, _, after = desk.submit(), job.cancel(), desk.submit()
    desk.tick()
    assert postgresql.states() == dict.fromkeys([job.id, before.id, after.id], "queued")
    (letter,) = desk.client.dead_letters("history")
    assert "check constraint" in letter.error
    assert "picky" not in letter.error

    pass_retention(desk)
    assert not is_stored(job)
    postgresql.run("ALTER TABLE jobworker_jobs DROP CONSTRAINT jobworker_jobs_check")
    desk.client.replay("history")
    desk.tick()
    row = postgresql.jobs()[job.id]
    assert (row.state, row.spec) == ("cancelled", {"job_id": 42})


def test_a_full_disk_makes_no_dead_letters(desk, postgresql):
    desk.sinks(history=postgresql.table())
    desk.submit()
    desk.tick()
    postgresql.run(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER no_room BEFORE INSERT ON jobworker_jobs FOR EACH ROW EXECUTE FUNCTION no_room()"
    )
    waiting = desk.submit()
    desk.client.pause("ml")  # The audit trail still has room.
    for _ in range(3):
        desk.tick(after=60)
    assert (desk.report().dead_letters, desk.report().problem) == (0, "the database said: disk_full")
    postgresql.run("DROP FUNCTION no_room CASCADE")
    desk.tick(after=60)
    assert waiting.id in postgresql.jobs()


def test_a_damaged_job_holds_up_no_other(desk, sqlite):
    desk.sinks(history=sqlite.table())
    no_spec, no_record, good = desk.fail(), desk.fail(), desk.fail()
    desk.redis.set(f"{desk.prefix}spec:{no_spec.id}", "{")
    desk.redis.rpush(f"{desk.prefix}outputs:{no_spec.id}", "of the wrong type")
    desk.redis.set(f"{desk.prefix}job:{no_record.id}", "{")
    desk.tick()
    rows = sqlite.jobs()
    assert [rows[job.id].spec for job in (no_spec, no_record, good)] == [None, None, {"job_id": 42}]
    assert "outputs_unavailable" in rows[no_spec.id].outputs


def test_huge_specs_are_handed_over_a_few_at_a_time(desk, sqlite):
    desk.sinks(history=sqlite.table())
    jobs = [desk.submit() for _ in range(80)]
    for job in jobs:
        desk.redis.set(f"{desk.prefix}spec:{job.id}", '{"text": "%s"}' % ("x" * 10**6))
    tracemalloc.start()
    desk.tick()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sqlite.run("SELECT count(*) FROM jobworker_jobs WHERE length(spec) > 1000000") == [(80,)]
    assert peak < 40 * 10**6


def test_workers_may_create_the_tables_at_once_and_again_after_a_drop(database):
    sinks, together = [sink_for(database.table()) for _ in range(4)], threading.Barrier(4)

    def send(number):
        together.wait()
        sinks[number].send([whole("queued", 1, 1, id=str(number))])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))
    assert database.jobs().keys() == {*"0123"}
    database.run("DROP TABLE jobworker_jobs")
    with pytest.raises(Unavailable):
        sinks[0].send([whole("queued", 1, 1)])
    sinks[0].send([whole("queued", 1, 1)])
    assert database.jobs().keys() == {"a"}


def test_a_call_that_waits_for_a_lock_ends_by_itself(database):
    sink = sink_for(database.table(request_timeout=0.3))
    sink.send([whole("queued", 1, 1)])
    with database.engine.begin() as connection:
        connection.execute(tables.jobs.update().values(name="locked"))
        with pytest.raises(Unavailable, match=r"locked|statement timeout"):
            sink.send([whole("failed", 2, 2)])


@pytest.mark.slow
def test_a_call_to_a_server_that_says_nothing_ends_by_itself():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://keeper@127.0.0.1:{silent.getsockname()[1]}/jobs"
        with pytest.raises(Unreachable, match="timeout"):
            sink_for({"kind": "sql", "url": url, "request_timeout": 1}).send([whole("queued", 1, 1)])


def test_a_password_stays_out_of_logs_and_redis_and_may_rotate(desk, postgresql, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    secret = tmp_path / "url"
    secret.write_text(postgresql.url.replace("made-up", "outdated"))
    desk.sinks(history={"kind": "sql", "url": {"file": str(secret)}})
    job = desk.submit()
    desk.tick()
    assert "password authentication failed" in desk.report().problem
    assert "outdated" not in caplog.text + desk.stored_text()
    secret.write_text(postgresql.url.replace("postgresql:", "postgres:") + "\n")
    desk.tick(after=60)
    assert postgresql.states() == {job.id: "queued"}


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        ("postgresql://keeper:hush@hush@127.0.0.1/jobs", "%40"),
        ("postgresql://keeper:hush/jobs", "cannot be read"),
        ("host=127.0.0.1 password=hush", "must be such as"),
        ("nosuch://keeper:hush@127.0.0.1/jobs", "no driver for nosuch"),
        ("postgresql+pg8000://keeper:hush@127.0.0.1/jobs", "No module named 'pg8000'"),
        ("sqlite://", "must name a file"),
        ("sqlite:///:memory:", "must name a file"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, remedy, monkeypatch):
    monkeypatch.setenv("HISTORY_URL", url)
    with pytest.raises(ServiceError, match=remedy) as caught:
        sink_for({"kind": "sql", "url": {"env": "HISTORY_URL"}}).verify()
    assert "hush" not in str(caught.value)
