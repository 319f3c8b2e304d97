"""The machine's PostgreSQL and Jaeger, set up by the variables that their images take."""

import pwd

from tests.deployment.containers import UNSHARE, run
from tests.support.postgres import programs

# What the production namespace's routers are told of their store.
POSTGRES = {"POSTGRES_USER": "router", "POSTGRES_PASSWORD": "for-this-test", "POSTGRES_DB": "router"}
STORE = "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@database/{POSTGRES_DB}".format(**POSTGRES)


def start_postgres(network, variables):
    """Returns its address. It asks for the password, as the image's does."""
    folder, address = network.new_folder(), network.new_address()
    (folder / "password").write_text(variables["POSTGRES_PASSWORD"])
    not_root = [UNSHARE, f"--map-user={pwd.getpwnam('nobody').pw_uid}"]
    data = ["-D", folder / "data"]
    account = [
        f"--username={variables['POSTGRES_USER']}",
        f"--pwfile={folder}/password",
        "--auth=scram-sha-256",
    ]
    run([*not_root, programs() / "initdb", *data, *account, "--encoding=UTF8", "--locale=C", "--no-sync"])
    (folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256")
    server = [*not_root, programs() / "postgres"]
    run([*server, "--single", *data, "postgres"], input=f"CREATE DATABASE {variables['POSTGRES_DB']}")
    process = network.start_program([*server, *data, "-h", address, "-k", "", "-c", "fsync=off"])
    process.wait_for("ready to accept connections")
    return address


def start_jaeger(network, variables):
    """Returns its address."""
    network.start_program(["jaeger"], variables).wait_for("Everything is ready")
    return network.new_address()
