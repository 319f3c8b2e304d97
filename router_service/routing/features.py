"""What is measured of a text. The light features take microseconds, the encoder's most of a millisecond."""

import hashlib
import importlib.util
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Tokenizer

from router_service.routing import background
from router_service.routing.encoders import Encoder, EncoderError, Floats
from router_service.routing.words import FILLER, latin_only, length_of, words_of

TERM_SPACE = 1 << 20  # terms are hashed into this many numbers
STATIC_WIDTH = 128  # the vectors were trained to be cut short, and half of them route as well as the whole

STEM_CHARS = 4
PAIR_WEIGHT = 0.8

FILLER_WEIGHT = (0.75, 0.85)  # in Chinese and in English
ENCODER_SHARE = 0.7  # of a similarity; the light features have the rest
ENCODER_SHARE_OTHER_SCRIPTS = 0.5
TOKEN_LENGTH = 127
READ_CHARS = 1_200  # of one text; a longer request is read by its ends
_WORD_CHARS = 40
_ENCODE_BATCH = 256
_LAST_BYTE_TOKEN = 258

Ints = NDArray[np.intp]
Tokens = NDArray[np.int8]


class VectorCache(Protocol):
    """Keeps the encoder's output for card texts across restarts. Both calls may block."""

    def get(self, keys: Sequence[str]) -> dict[str, bytes]: ...

    def put(self, vectors: Mapping[str, bytes]) -> None: ...


@dataclass(slots=True, eq=False)
class Features:
    text: str  # folded
    words: list[str]
    static: Floats  # the sum of fixed token vectors, of unit length
    terms: Ints  # words, stems and word pairs, hashed
    weights: Floats  # one a term, before its rarity is counted
    foreign: float  # the share of the text that is not in Latin script
    share: float = 0.0  # the encoder's share of a similarity; 0 until the text is encoded
    vector: Floats | None = None
    tokens: Tokens | Floats | None = None  # those of a card's text are bytes, and all TOKEN_LENGTH long
    worked_out: dict[object, Floats] = field(default_factory=dict)  # what tables keep of a request


def unit(vector: Floats) -> Floats:
    return vector / (math.sqrt(vector.dot(vector)) or 1.0)


def light_features(folded: str) -> Features:
    folded = folded[:READ_CHARS]
    words = words_of(folded)
    token_ids: list[int] = []
    terms: dict[int, float] = {}
    codes = []
    for word in words:
        ids, code, stem, weight = _word_features(word[:_WORD_CHARS])
        token_ids += ids
        terms[code] = terms[stem] = weight
        codes.append((code, weight))
    for (first, first_weight), (second, second_weight) in pairwise(codes):
        terms[(first * 40_503 + second + 1) % TERM_SPACE] = PAIR_WEIGHT * max(first_weight, second_weight)
    foreign = 0.0
    if words and not folded.isascii():
        foreign = max(0.0, 1 - length_of(words_of(latin_only(folded))) / length_of(words))
    static = unit(_static_vectors()[0].take(token_ids, axis=0).sum(axis=0))
    weights = np.fromiter(terms.values(), np.float32, len(terms))
    return Features(folded, words, static, np.fromiter(terms, np.intp, len(terms)), weights, foreign)


def is_common_word(word: str) -> bool:
    """Common enough to have a static vector of its own."""
    return len(_word_features(word)[0]) == 1


def word_vectors(words: Sequence[str]) -> Floats:
    """A static vector for each word."""
    ids = [_word_features(word[:_WORD_CHARS])[0] or [0] for word in words]
    vectors = _static_vectors()[0].take(list(chain.from_iterable(ids)), axis=0)
    return np.add.reduceat(vectors, list(accumulate(map(len, ids[:-1]), initial=0)))


@lru_cache(maxsize=50_000)
def _word_features(word: str) -> tuple[list[int], int, int, float]:
    ids = _static_vectors()[1].encode(word, add_special_tokens=False).ids
    if word >= "\u0e00" and len(word) == 1:
        # A character that the vocabulary lacks is spelled in bytes, which all such characters share.
        # An arbitrary vector of its own at least tells it from the others.
        ids = ids[-1:] if ids[-1] > _LAST_BYTE_TOKEN else [_LAST_BYTE_TOKEN + ord(word) * 7_919 % 28_000]
    code, stem = (zlib.crc32(term.encode()) % TERM_SPACE for term in (word, word[:STEM_CHARS] + "-"))
    return ids, code, stem, FILLER_WEIGHT[word.isascii()] if word in FILLER else 1.0


@cache
def _static_vectors() -> tuple[Floats, CompiledTokenizer]:
    # Importing wordllama would switch on root logging, so its two data files are read directly.
    spec = importlib.util.find_spec("wordllama")
    assert spec and spec.origin, "wordllama is a dependency"
    folder = Path(spec.origin).parent
    vectors = load_file(folder / "weights/l2_supercat_256.safetensors")["embedding.weight"]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizers/l2_supercat_tokenizer_config.json"))
    return vectors[:, :STATIC_WIDTH].astype(np.float32), tokenizer.compile()


class DeepFeatures:
    """Adds an encoder's vectors to light features, on a scale that is alike for every encoder."""

    def __init__(self, encoder: Encoder, vectors: VectorCache | None) -> None:
        self.encoder = encoder
        self._vectors = vectors
        probes = self._stored_tokens(background.ENGLISH + background.CHINESE)
        sums = np.array([unit(tokens.sum(axis=0, dtype=np.float32)) for tokens in probes])
        english, chinese = np.split(sums, 2)
        # Some encoders find all texts alike. Taking away what unrelated texts share puts those near 0.
        self._centre: Floats = english.mean(axis=0)
        twins = ((chinese - chinese.mean(axis=0)) @ (english - self._centre).T).argmax(axis=1)
        self._multilingual = bool((twins == np.arange(len(twins))).mean() > 0.6)

    def share(self, features: Features) -> float:
        """How much the encoder's opinion of this text is worth; 0 when it cannot read it."""
        foreign = features.foreign
        if self._multilingual:
            return ENCODER_SHARE * (1 - foreign) + ENCODER_SHARE_OTHER_SCRIPTS * foreign
        return ENCODER_SHARE * (1 - foreign) if foreign < 0.7 and features.words else 0.0

    def of_request(self, features: Features) -> Features:
        """Nothing of a request is stored."""
        (matrix,) = self.encoder.encode([self._readable(features)])
        return self._with_tokens(features, matrix)

    def of_examples(self, examples: Sequence[Features]) -> list[Features]:
        readable = [each for each in examples if self.share(each)]
        tokens = self._stored_tokens([self._readable(each) for each in readable])
        encoded = {
            each: replace(self._with_tokens(each, matrix), tokens=_directions(matrix))
            for each, matrix in zip(readable, tokens, strict=True)
        }
        return [encoded.get(each, each) for each in examples]

    def _readable(self, features: Features) -> str:
        return features.text if self._multilingual else latin_only(features.text)

    def _with_tokens(self, features: Features, tokens: Tokens | Floats) -> Features:
        if tokens.shape[1] != len(self._centre):
            raise EncoderError(
                f"Encoder {self.encoder.name} has changed the width of its vectors. Give it a new name."
            )
        vector = unit(unit(tokens.sum(axis=0, dtype=np.float32)) - self._centre)
        return replace(features, share=self.share(features), vector=vector, tokens=tokens)

    def _stored_tokens(self, texts: Sequence[str]) -> list[Tokens]:
        keys = [
            hashlib.blake2b(f"{self.encoder.identity}\n{text}".encode(), digest_size=16).hexdigest()
            for text in texts
        ]
        known = dict(self._vectors.get(keys)) if self._vectors is not None and keys else {}
        missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in known}.items())
        for start in range(0, len(missing), _ENCODE_BATCH):
            batch = dict(missing[start : start + _ENCODE_BATCH])
            matrices = self.encoder.encode(list(batch.values()))
            fresh = {key: _pack(_compact(matrix)) for key, matrix in zip(batch, matrices, strict=True)}
            if self._vectors is not None:
                self._vectors.put(fresh)
            known |= fresh
        return [_unpack(known[key]) for key in keys]


def _compact(matrix: Floats) -> Tokens:
    """A byte a number. Only directions matter, so the scale is not kept."""
    tokens: Tokens = np.rint(matrix * (127 / (float(np.abs(matrix).max()) or 1.0))).astype(np.int8)
    return tokens


def _directions(tokens: Tokens) -> Tokens:
    lengths = np.linalg.norm(tokens.astype(np.float32), axis=1, keepdims=True)
    directions: Tokens = np.rint(tokens * (TOKEN_LENGTH / np.maximum(lengths, 1))).astype(np.int8)
    return directions


def _pack(tokens: Tokens) -> bytes:
    return len(tokens).to_bytes(2) + tokens.tobytes()


def _unpack(packed: bytes) -> Tokens:
    return np.frombuffer(packed, np.int8, offset=2).reshape(int.from_bytes(packed[:2]), -1)
