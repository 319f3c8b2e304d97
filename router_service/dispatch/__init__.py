"""Which expert and instance get a step, and what happens when they fail. All tiers come through here."""
