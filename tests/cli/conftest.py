from pathlib import Path

import pytest

from tests.cli.commands import Cli, Dev


@pytest.fixture(scope="session")
def cli():
    with Dev(Path(__file__).with_name("scripted_experts.py")) as dev:
        yield Cli(dev.address)
