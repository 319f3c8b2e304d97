import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from langchain_core.embeddings import Embeddings

from router_service.routing.encoders import DEFAULT_MODEL, EncoderError, load_encoder
from router_service.routing.fitting import Fitter


class Cramped(Embeddings):
    """Like many hosted models, it finds all texts much alike."""

    down = False

    def __init__(self, encoder):
        self._encoder = encoder

    def embed_documents(self, texts):
        if self.down:
            raise ConnectionError(texts[0])
        vectors = [tokens.sum(axis=0) for tokens in self._encoder.encode(texts)]
        return [[*vector / np.linalg.norm(vector), 2.0] for vector in vectors]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def test_a_folder_is_the_same_encoder_as_its_hub_name(encoder):
    folder = Path(try_to_load_from_cache(DEFAULT_MODEL, "tokenizer.json")).parent
    assert load_encoder(str(folder)).identity == encoder.identity


def test_none_means_the_light_features():
    assert load_encoder("none") is None


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("./no/such/folder", "neither a folder nor a hub name"),
        (str(Path(__file__).parent), "needs tokenizer.json"),
        ("python:no_such_module:embeddings", "No module named"),
        ("python:builtins:dict", "not a LangChain Embeddings"),
    ],
)
def test_a_named_encoder_that_cannot_be_had_is_one_clear_line(name, cause):
    with pytest.raises(EncoderError, match=cause) as caught:
        load_encoder(name)
    assert "\n" not in str(caught.value)


def test_an_embeddings_factory_is_found_by_name(tmp_path, monkeypatch):
    source = "from langchain_core.embeddings import FakeEmbeddings\nmake = lambda: FakeEmbeddings(size=8)"
    (tmp_path / "own_embeddings.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert load_encoder("python:own_embeddings:make").encode(["a"])[0].shape == (1, 8)


def load_with_no_hub(**variables):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "127.0.0.1"}
        code = "from router_service.routing.encoders import *; print(bool(load_encoder(None)))"
        environment = os.environ | hub | variables
        return subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
        )


def test_on_a_closed_network_the_default_gives_way_to_light_features_with_one_warning(tmp_path):
    result = load_with_no_hub(HF_HUB_CACHE=str(tmp_path))
    assert result.stdout == "False\n"
    (warning,) = result.stderr.splitlines()
    assert "lighter features" in warning


def test_a_cached_model_needs_no_network(encoder):
    assert load_with_no_hub().stdout == "True\n"


def test_embeddings_on_another_scale_route_and_decline_alike(encoder, office_cards, route):
    decider = Fitter(load_encoder(Cramped(encoder))).fit(office_cards)
    assert route(decider, "Who was our best customer in March?") == "data"
    assert route(decider, "what's the airspeed of a swallow") == ""


def test_routing_goes_on_while_remote_embeddings_are_down(encoder, office_cards, billing):
    embeddings = Cramped(encoder)
    fitter = Fitter(load_encoder(embeddings))
    decider = fitter.fit(office_cards)
    text = "Who was our best customer in March?"
    embeddings.down = True
    assert "encoder did not answer" in decider.decide_now(text).reason
    with pytest.raises(EncoderError, match="ConnectionError"):
        fitter.fit([*office_cards, billing])
    embeddings.down = False
    assert decider.decide_now(text).stage == "encoder"
    assert fitter.fit([*office_cards, billing]).decide_now("refund my invoice").best == "billing"
