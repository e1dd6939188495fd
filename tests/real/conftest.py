import uuid

import pytest

from jobworker.store.connect import connect
from tests.support.rig import Rig


@pytest.fixture
def rig(shared_redis):
    """Not also on fakeredis, or `make test-thorough` would need the real servers."""
    rig = Rig(connect(shared_redis.url), namespace=f"test-{uuid.uuid4().hex[:8]}")
    yield rig
    rig.close()
