import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from router_service.errors import SetupError
from router_service.store.database import Database
from router_service.store.migrate import LATEST, MIGRATIONS, migrate
from router_service.store.tables import metadata
from tests.support.processes import free_port


def open_store(url):
    with closing(Database(url)) as database:
        migrate(database)


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(database):
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "expert_router_version"})
        assert compare_metadata(context, metadata) == []


def test_the_latest_format_is_the_last_migration():
    assert ScriptDirectory(str(MIGRATIONS)).get_heads() == [LATEST]


def test_a_store_from_a_newer_version_is_refused(database):
    database.transact(
        lambda c: c.exec_driver_sql("UPDATE expert_router_version SET version_num = '9000'"), True
    )

    with pytest.raises(SetupError, match=r"newer Expert Router \(format 9000;.*Upgrade the router"):
        migrate(database)


def test_five_at_once_can_set_up_an_empty_store(store):
    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(open_store, [store] * 5)) == [None] * 5


def test_a_new_sqlite_store_is_one_file_that_only_its_owner_can_read(tmp_path):
    open_store(f"sqlite:///{tmp_path}/router.db")

    [file] = tmp_path.iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("url", ["router.db", "sqlite://", "sqlite:///:memory:", "mysql://127.0.0.1/router"])
def test_an_unusable_url_says_what_to_write(url):
    with pytest.raises(SetupError, match="write sqlite:///FILE or postgresql://"):
        Database(url)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"absent/router\.db: No such file or directory"):
        open_store(f"sqlite:///{tmp_path}/absent/router.db")


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Remember the milk.\n" * 100)

    with pytest.raises(SetupError, match="not a database"):
        open_store(f"sqlite:///{notes}")
    assert notes.read_text() == "Remember the milk.\n" * 100


def test_an_unreachable_server_is_named_without_its_password():
    with pytest.raises(SetupError, match="Cannot open the store postgresql://router") as refused:
        open_store(f"postgresql://router:opensesame@127.0.0.1:{free_port()}/router")
    assert "opensesame" not in str(refused.value)


def test_a_password_with_a_bare_at_sign_is_refused_without_showing_part_of_it():
    with pytest.raises(SetupError, match="%40") as refused:
        Database("postgresql://router:open@sesame@127.0.0.1/router")
    assert "sesame" not in str(refused.value)
