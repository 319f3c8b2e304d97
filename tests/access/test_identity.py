import pytest

from expert_sdk.card import Card
from router_service.access.identity import LOCAL, Identities
from router_service.errors import NotAllowed, SetupError, Unauthenticated
from router_service.settings import Credential

TOKEN = "0123456789abcdef"


def identities(*credentials):
    return Identities([Credential(**{"name": "shop", "role": "caller"} | each) for each in credentials])


def test_with_no_credentials_everybody_is_local():
    assert identities().authenticate("Bearer anything") is LOCAL


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Bearer ", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}0"]
)
def test_anything_but_the_token_is_refused_and_not_repeated(header):
    with pytest.raises(Unauthenticated) as refusal:
        identities({"token": TOKEN}).authenticate(header)
    assert TOKEN not in str(refusal.value)


def test_a_wrong_token_is_not_excused_by_a_good_certificate():
    known = identities({"certificate": "shop.test"})
    assert known.authenticate(None, ["other.test", "shop.test"]).name == "shop"
    with pytest.raises(Unauthenticated):
        known.authenticate("Bearer wrong", ["shop.test"])


@pytest.mark.parametrize("saved", [TOKEN, f"{TOKEN}\n", f"\ufeff{TOKEN}\r\n", f" {TOKEN} \n\n"])
def test_a_token_file_as_editors_save_it(tmp_path, saved):
    (tmp_path / "token").write_bytes(saved.encode())
    assert identities({"token_file": tmp_path / "token"}).authenticate(f"bearer {TOKEN}").name == "shop"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (None, "No such file"),
        (b"short", "at least 16"),
        (TOKEN.encode("utf-16"), "UTF-8"),
        (TOKEN.encode("utf-16-le"), "printable ASCII"),
        (f"{TOKEN}\n{TOKEN}".encode(), "one line"),
    ],
)
def test_a_token_file_that_could_never_match_stops_the_start(tmp_path, saved, cause):
    if saved:
        (tmp_path / "token").write_bytes(saved)
    with pytest.raises(SetupError, match=cause) as error:
        identities({"token_file": tmp_path / "token"})
    assert TOKEN not in str(error.value)


def test_one_name_may_have_two_tokens_while_they_are_rotated():
    known = identities({"token": TOKEN}, {"token": TOKEN * 2})
    assert known.authenticate(f"Bearer {TOKEN}") == known.authenticate(f"Bearer {TOKEN * 2}")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"token": TOKEN, "name": "other"}, "share a token"),
        ({"token": TOKEN * 2, "role": "operator"}, "same role and limits"),
        ({"token": " " * 16}, "at least 16"),
    ],
)
def test_ambiguous_credentials_stop_the_start(second, cause):
    with pytest.raises(SetupError, match=cause):
        identities({"token": TOKEN}, second)


@pytest.mark.parametrize(
    ("owned", "card", "refusal"),
    [
        ({}, {"name": "billing-eu"}, None),
        ({}, {"name": "billing-eu", "capability": "billing"}, None),
        ({}, {"name": "Billing"}, "the name Billing"),
        ({}, {"name": "billing", "capability": "weather"}, "the capability weather"),
        ({}, {"name": "billing", "fallback": True}, "the capability fallback"),
        ({"capabilities": ["money"]}, {"name": "billing"}, "the capability billing"),
        ({"capabilities": ["billing", "fallback"]}, {"name": "billing", "fallback": True}, None),
    ],
)
def test_what_an_expert_owns(owned, card, refusal):
    known = identities({"token": TOKEN, "role": "expert", "experts": ["billing*"]} | owned)
    team, card = known.authenticate(f"Bearer {TOKEN}"), Card(description="Bills.", **card)
    if refusal:
        with pytest.raises(NotAllowed, match=refusal):
            team.check_owns(card)
    else:
        assert team.check_owns(card) is None


def test_a_caller_whose_credential_is_gone_may_use_nothing():
    assert not identities({"token": TOKEN}).caller_named("departed").may_use("billing")
