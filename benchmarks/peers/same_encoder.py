"""semantic-router on the router's own default model, run the same way: ONNX, int8, one thread."""

import os
from pathlib import Path

# semantic-router imports litellm, which would otherwise fetch a price list.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

import numpy as np
import onnxruntime
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder
from tokenizers import Tokenizer


def semantic_router(model: Path, utterances: dict[str, list[str]]) -> IndexedRouter:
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

    routes = [Route(name=name, utterances=texts) for name, texts in utterances.items()]
    return IndexedRouter(encoder=SameEncoder(name="same"), routes=routes)
