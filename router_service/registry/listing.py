"""A card that has been checked, with its schemas compiled."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from expert_sdk.card import Card
from expert_sdk.v1 import card_pb2
from router_service.checks.schemas import Schema


@dataclass(frozen=True, eq=False)
class Listing:
    """Equal cards share one Listing, so sets of them are compared by identity, and cheaply."""

    card: Card
    encoded: bytes
    input_schema: Schema | None
    output_schema: Schema | None

    @property
    def key(self) -> tuple[str, str]:
        return self.card.name, self.card.version


_listings: WeakValueDictionary[bytes, Listing] = WeakValueDictionary()


def listing_of(message: card_pb2.Card) -> Listing:
    """Raises ValueError. May take milliseconds, so call it off the event loop."""
    encoded = message.SerializeToString(deterministic=True)
    if listing := _listings.get(encoded):
        return listing
    card = Card.from_proto(message)
    schemas = (
        Schema(text, field) if (text := getattr(message, field)) else None
        for field in ("input_schema", "output_schema")
    )
    return _listings.setdefault(encoded, Listing(card, encoded, *schemas))
