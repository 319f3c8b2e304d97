import pytest

from tests.soak.soak import soak


@pytest.mark.full
@pytest.mark.timeout(400)
async def test_a_short_soak_with_every_kind_of_fault_finds_no_breach(tmp_path):
    report = await soak(tmp_path, seconds=35, seed=1)

    assert not report.breaches, str(report)
