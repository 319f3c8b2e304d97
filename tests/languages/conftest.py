import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import ROOT

# As in each example's README: the commands that build it, and the one that starts it.
RECIPES = {
    "go": (["go generate", "go build -o build/ . ./ask"], "{}/build/expert"),
    "typescript": (["npm ci", "npm run build"], "node {}/dist/timezones.js"),
    "java": (["mvn -q package"], "java -jar {}/target/loans.jar"),
}
# The same starters around other work: its file, where that goes, what else builds it, and what starts it.
SLOW = {
    "go": ("slow.go", "slow", ["go build -o build/ ./slow"], "{}/build/slow"),
    "typescript": ("slow.js", "dist", [], "node {}/dist/slow.js"),
    "java": ("Slow.java", "src/main/java/example", [], "java -cp {}/target/loans.jar example.Slow"),
}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A function from a language to the command of its expert, which it builds once, in a clean copy."""
    copy = tmp_path_factory.mktemp("languages")
    shutil.copytree(ROOT / "protos", copy / "protos")
    leftovers = shutil.ignore_patterns("gen", "build", "dist", "node_modules", "target")

    @functools.cache
    def build(language):
        folder = shutil.copytree(ROOT / "examples" / language, copy / "examples" / language, ignore=leftovers)
        steps, (file, place, more_steps, _) = RECIPES[language][0], SLOW[language]
        assert "\n".join(steps) in (folder / "README.md").read_text()
        (folder / place).mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("slow") / file, folder / place)
        for step in steps + more_steps:
            result = subprocess.run(step.split(), cwd=folder, capture_output=True, text=True)
            assert result.returncode == 0, f"{step}:\n{result.stdout}{result.stderr}"
        return folder

    def command(language, slow=False):
        return [word.format(build(language)) for word in (SLOW if slow else RECIPES)[language][-1].split()]

    return command
