"""Beat keeps one producer for life, which a failed reconnect breaks for good."""

import pytest
from celery import Celery
from celery.beat import Scheduler, SchedulingError

from jobworker.celery.broker.queues import wake_queue
from jobworker.celery.broker.wake import mounted_apps
from jobworker.celery.mount import mount
from jobworker.simulators.redis import RedisServer


def test_beat_sends_ticks_again_once_its_broker_is_back(needs_redis_server):
    with RedisServer() as store, RedisServer() as broker, broker.client() as redis:
        app = Celery("shop", broker=broker.url, set_as_current=False)
        mount(app, {"redis_url": store.url, "namespace": "beat"})
        del mounted_apps[store.url, "beat"]
        with app, app.connection_for_write() as connection:
            beat, producer = Scheduler(app, lazy=True), app.amqp.Producer(connection)
            producer.publish({}, routing_key="other")
            kick, sweep = (beat.add(name=n, task=f"jobworker.{n}", schedule=1) for n in ("kick", "sweep"))

            broker.kill()
            with pytest.raises(SchedulingError):
                beat.apply_async(kick, producer)
            broker.start()
            beat.apply_async(sweep, producer)

            assert redis.llen(wake_queue(app.tasks["jobworker.sweep"].runtime.config.queue)) == 1
            # The entries of the app itself can go on too.
            producer.publish({}, routing_key="later", retry=True)
            assert redis.llen("later") == 1
