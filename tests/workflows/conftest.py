from tests.celery.conftest import shop  # noqa: F401  a fixture
from tests.cli.conftest import shell  # noqa: F401  a fixture
