"""semantic-router in front of the bare proxy. Takes the model's folder."""

import sys
from pathlib import Path

import uvloop
from proxy import Proxy
from same_encoder import semantic_router


class SemanticProxy(Proxy):
    def prepare(self):
        utterances = {card.name: [*card.examples, card.description] for card in self.cards}
        self._router = semantic_router(Path(sys.argv[1]), utterances)

    async def answer(self, text):
        name = getattr(self._router(text), "name", None)
        return await self.call(name, text) if name else ""


uvloop.run(SemanticProxy().serve())
