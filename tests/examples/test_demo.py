import re
import subprocess
import sys

import psutil

from tests.examples.running import EXAMPLES
from tests.support.processes import clean_environment


def test_the_demo_shows_each_kind_of_request_and_leaves_nothing_behind(tmp_path):
    command = [sys.executable, EXAMPLES / "demo.py"]
    env = clean_environment({"TMPDIR": tmp_path})
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        assert any(line.startswith("==") for line in demo.stdout)
        started = psutil.Process(demo.pid).children(recursive=True)
        shown = demo.stdout.read()
    assert demo.returncode == 0, shown
    assert re.search(r"completed, low tier, \d+ ms\nroute: billing", shown)
    assert re.search(r"completed, high tier, \d+ ms\nroute: data -> writer", shown)
    assert "route: data -> documents -> writer" in shown
    assert "out_of_scope" in shown
    assert started
    assert not any(process.is_running() for process in started)
    assert list(tmp_path.iterdir()) == []
