"""Times the decision beside semantic-router's, on one suite, with the same encoder on one thread.

    python benchmarks/routing_speed.py SUITE [--peer-env FOLDER]

The peer is installed into an environment of its own. The two take turns on batches of the same cases, so
that both meet the same machine. Each case is seen once, encoding is included, and the decision cache is off.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import venv
from importlib.metadata import version
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from router_service.evaluation.files import read_cards, read_cases
from router_service.routing.encoders import DEFAULT_MODEL, TOKENIZER_FILE, load_encoder
from router_service.routing.fitting import Fitter

PEER = "semantic-router==1.1.1"
BATCH = 200


def peer_python(folder: Path) -> Path:
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True)
        same = [f"{package}=={version(package)}" for package in ("onnxruntime", "numpy")]
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER, "tokenizers<1", *same], check=True)
        installed.touch()
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--peer-env", type=Path, default=Path(tempfile.gettempdir()) / "semantic-router-env")
    arguments = parser.parse_args()
    cases = read_cases(arguments.suite / "cases.jsonl")
    decider = Fitter(load_encoder(DEFAULT_MODEL), cache_size=0).fit(
        read_cards(arguments.suite / "experts.json")
    )
    model = Path(hf_hub_download(DEFAULT_MODEL, TOKENIZER_FILE, local_files_only=True)).parent
    command = [
        peer_python(arguments.peer_env),
        Path(__file__).with_name("routing_peer.py"),
        model,
        arguments.suite,
    ]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    seconds = {"expert-router": np.zeros(2), PEER: np.zeros(2)}  # by the clock, and of CPU
    chosen: dict[str, list[str]] = {name: [] for name in seconds}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as peer:
        assert peer.stdin and peer.stdout
        for start in range(0, len(cases), BATCH):
            print(start, start + BATCH, file=peer.stdin, flush=True)
            *took, names = json.loads(peer.stdout.readline())
            seconds[PEER] += took
            chosen[PEER] += names
            started = np.array([time.perf_counter(), time.process_time()])
            chosen["expert-router"] += [
                decider.decide_now(case.text).best for case in cases[start : start + BATCH]
            ]
            seconds["expert-router"] += [time.perf_counter(), time.process_time()] - started
    for name, total in seconds.items():
        hits = [best in case.experts for case, best in zip(cases, chosen[name], strict=True) if case.experts]
        wall, cpu = 1_000 * total / len(cases)
        print(f"{name}: {wall:.3f} ms a decision ({cpu:.3f} ms of CPU), top-1 {100 * np.mean(hits):.1f}%")
    wall, cpu = seconds[PEER] / seconds["expert-router"]
    print(f"{wall:.2f} times as fast ({cpu:.2f} by CPU time)")


if __name__ == "__main__":
    main()
