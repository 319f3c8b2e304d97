"""Mixed load on two routers and PostgreSQL while processes are killed, frozen and rolled. Exits 1 on a breach."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import tests.conftest  # noqa: F401  # It prepares the environment, and must do so before gRPC is imported.
from tests.soak.soak import soak

parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--seconds", type=float, default=600, help="of load and faults (default 600)")
parser.add_argument("--seed", type=int, default=1, help="for the requests and the faults (default 1)")
parser.add_argument("--encoder", default="none", help="the routers' setting (default none)")
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="expert-router-soak-"))
report = asyncio.run(soak(folder, options.seconds, options.seed, options.encoder))
print(report)
if report.breaches:
    sys.exit(f"The logs and the experts' ledger are in {folder}.")
shutil.rmtree(folder)
