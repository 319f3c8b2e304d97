from contextlib import closing

import pytest

from router_service.store.database import Database
from router_service.store.migrate import migrate


@pytest.fixture
def database(store):
    with closing(Database(store)) as opened:
        migrate(opened)
        yield opened
