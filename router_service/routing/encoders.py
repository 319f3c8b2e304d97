"""Sentence encoders: an ONNX model from the hub or a folder, or any LangChain `Embeddings`."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
MAX_TOKENS = 96

Floats = NDArray[np.float32]
logger = logging.getLogger(__name__)


class EncoderError(Exception):
    """An encoder could not be loaded or did not answer. The message is one line."""


class Encoder(Protocol):
    """Turns texts into vectors. Called from several threads at once."""

    name: str
    identity: str  # changes whenever the vectors would
    quick: bool  # a short text takes about a millisecond, so it may run on the event loop

    def encode(self, texts: Sequence[str]) -> list[Floats]:
        """A matrix for each text, whose rows add up to its vector: one a token, or one in all.

        Blocks, and raises EncoderError.
        """


class OnnxEncoder:
    """A sentence-transformers model exported to ONNX, run on the calling thread."""

    def __init__(self, name: str, folder: Path) -> None:
        # By default ONNX Runtime collects telemetry, and leaves files for it in the home and temporary folders.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        model = _model_in(folder)
        if model is None:
            raise EncoderError(f"Encoder {name} needs {TOKENIZER_FILE} and one of {', '.join(MODEL_FILES)}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [self._session.get_outputs()[0].name]
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling = folder / POOLING_FILE
        self._first_token = pooling.is_file() and json.loads(pooling.read_bytes()).get(
            "pooling_mode_cls_token"
        )
        with model.open("rb") as file:
            self.identity = hashlib.file_digest(file, "sha256").hexdigest()
        self.name = name
        self.quick = model.stat().st_size < 40_000_000

    def encode(self, texts: Sequence[str]) -> list[Floats]:
        # One text a run: a quantised model scales by the whole batch, so a vector would depend on its company.
        return [self._encode_one(text) for text in texts]

    def _encode_one(self, text: str) -> Floats:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output: Floats = self._session.run(self._outputs, {name: given[name] for name in self._inputs})[0][0]
        if output.ndim == 1 or self._first_token or len(output) < 3:
            return np.atleast_2d(output)[:1]
        return output[1:-1]  # without the start and end marks, which blur short texts


class LangChainEncoder:
    """Any LangChain `Embeddings`. It may be remote, so it never runs on the event loop."""

    quick = False

    def __init__(self, embeddings: Embeddings, name: str = "") -> None:
        self._embeddings = embeddings
        kind = type(embeddings)
        self.name = name or kind.__name__
        settings = [
            getattr(embeddings, key, None) for key in ("model", "model_name", "model_id", "deployment")
        ]
        sizes = [getattr(embeddings, key, None) for key in ("dimensions", "size")]
        self.identity = repr(
            [name, kind.__module__, kind.__qualname__]
            + [each for each in settings + sizes if isinstance(each, str | int)]
        )

    def encode(self, texts: Sequence[str]) -> list[Floats]:
        # Requests are compared with example requests, so both are embedded the same way.
        try:
            vectors = np.array(self._embeddings.embed_documents(list(texts)), np.float32)
            return list(np.nan_to_num(vectors).reshape(len(texts), 1, -1))
        except Exception as error:
            # The provider's message may quote the request.
            raise EncoderError(f"Encoder {self.name} failed with {type(error).__name__}.") from error


def load_encoder(name: str | Embeddings | None) -> Encoder | None:
    """Load the encoder that a setting names. None comes back when routing is to use its lighter features."""
    if name is None:
        try:
            return load_encoder(DEFAULT_MODEL)
        except EncoderError as error:
            logger.warning(
                "%s Routing runs on its lighter features, which are a few points less accurate.", error
            )
            return None
    if not isinstance(name, str):
        return LangChainEncoder(name)
    if name == "none":
        return None
    try:
        if name.startswith("python:"):
            return LangChainEncoder(_import_embeddings(name), name)
        folder = Path(name).expanduser()
        return OnnxEncoder(name, folder if folder.is_dir() else _fetch(name))
    except EncoderError:
        raise
    except Exception as error:  # the hub, ONNX Runtime and a user's module share no narrower base
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise EncoderError(f"Encoder {name} could not be loaded: {cause}.") from error


def _import_embeddings(name: str) -> Embeddings:
    from langchain_core.embeddings import Embeddings

    found = pkgutil.resolve_name(name.removeprefix("python:"))
    if callable(found) and not isinstance(found, Embeddings):
        found = found()
    if not isinstance(found, Embeddings):
        raise EncoderError(f"Encoder {name} is a {type(found).__name__}, not a LangChain Embeddings.")
    return found


def _model_in(folder: Path) -> Path | None:
    if not (folder / TOKENIZER_FILE).is_file():
        return None
    return next((folder / file for file in MODEL_FILES if (folder / file).is_file()), None)


def _fetch(repository: str) -> Path:
    """The folder of a hub model. The network is used only when the local cache lacks it."""
    if repository.startswith((".", "/", "~")) or repository.count("/") != 1:
        raise EncoderError(
            f"Encoder {repository} is neither a folder nor a hub name such as {DEFAULT_MODEL}."
        )
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(repository, TOKENIZER_FILE)
    if isinstance(cached, str) and _model_in(Path(cached).parent):
        return Path(cached).parent
    # One call with no retries, so that a closed network is known at once.
    files = hub.model_info(repository, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT).siblings or []
    offered = {file.rfilename for file in files}
    models = [file for file in MODEL_FILES if file in offered]
    if not models:
        raise EncoderError(
            f"Encoder {repository} has no ONNX file on the hub. Export it and name the folder."
        )
    for file in offered & {models[0], POOLING_FILE}:
        hub.hf_hub_download(repository, file)
    return Path(hub.hf_hub_download(repository, TOKENIZER_FILE)).parent
