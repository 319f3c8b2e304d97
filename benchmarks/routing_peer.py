"""semantic-router's side of routing_speed.py. It runs in an environment of its own.

    python routing_peer.py MODEL_FOLDER SUITE

For each line "START END" on standard input it routes those cases, and prints their seconds, CPU seconds and routes.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder
from tokenizers import Tokenizer

model, suite = map(Path, sys.argv[1:])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model / "onnx/model_quantized.onnx", options)
tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
tokenizer.no_padding()


def embed(text):
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    return (vector / np.linalg.norm(vector)).tolist()


class SameEncoder(DenseEncoder):
    def __call__(self, docs):
        return [embed(text) for text in docs]


cards = json.loads((suite / "experts.json").read_bytes())
texts = [json.loads(line)["text"] for line in (suite / "cases.jsonl").read_bytes().splitlines()]
routes = [Route(name=card["name"], utterances=[*card["examples"], card["description"]]) for card in cards]
router = IndexedRouter(encoder=SameEncoder(name="same"), routes=routes)
for line in sys.stdin:
    start, end = map(int, line.split())
    wall, cpu = time.perf_counter(), time.process_time()
    chosen = [getattr(router(text), "name", "") for text in texts[start:end]]
    print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, chosen]), flush=True)
