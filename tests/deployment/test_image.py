"""What the Dockerfile's steps produce."""

import re
import stat

import pytest

from tests.support.processes import ROOT

pytestmark = [pytest.mark.full, pytest.mark.timeout(1_200)]

SURROUNDINGS = """
import os
print(os.getuid(), "routes:", open("/proc/net/route").readlines()[1:])
print([path for path in ("/", "/app", "/app/encoder", "/usr", "/tmp") if os.access(path, os.W_OK)])
"""


def test_with_no_settings_it_starts_offline_as_its_own_user_on_a_read_only_root(image, network):
    container = image.container(writable={"/tmp": network.new_folder()})
    surroundings = network.run(container.running("python", "-c", SURROUNDINGS))
    assert surroundings.splitlines() == ["10001 routes: []", "['/tmp']"]

    # An encoder that is named is loaded, or the router does not start.
    assert container.variables["EXPERT_ROUTER_ENCODER"] == "/app/encoder"
    router = network.start(container)
    assert router.wait_for("Expert Router is listening on", 180) == "localhost:50051"
    assert router.stop() == 0


def test_any_user_can_read_it_and_it_holds_no_build_tools(image):
    assert [path for path in (image.root / "app").rglob("*") if not path.lstat().st_mode & stat.S_IROTH] == []
    programs = {path.name for path in (image.root / "app/venv/bin").iterdir()}
    assert "expert-router" in programs and not programs & {"pip", "uv", "pytest"}


def test_every_package_in_it_is_pinned(image):
    pins = set(re.findall(r"(?m)^\S+", (ROOT / "constraints.txt").read_text().replace("-", "_")))
    folders = image.root.glob("app/venv/lib/*/site-packages/*.dist-info")
    installed = {folder.stem.lower().replace("-", "==") for folder in folders}
    assert [each.partition("==")[0] for each in installed - pins] == ["expert_router"], "Run `make lock`."
