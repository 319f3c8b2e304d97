import os

import pytest
from hypothesis import settings

from tests.support.processes import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["PATH"] = f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}"
# Starting PostgreSQL as another user forks, and gRPC's fork handlers can crash the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
for name in [name for name in os.environ if name.startswith(("EXPERT_ROUTER_", "OTEL_"))]:
    del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.full)])
def store(request, tmp_path):
    """The URL of an empty store, of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/router.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def cluster(tmp_path):
    from tests.support.cluster import Cluster

    async with Cluster(f"sqlite:///{tmp_path}/router.db") as running:
        yield running


@pytest.fixture
async def cluster_on_each_store(store):
    from tests.support.cluster import Cluster

    async with Cluster(store) as running:
        yield running
