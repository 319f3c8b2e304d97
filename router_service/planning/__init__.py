"""Plans as graphs of steps: checking, ordering and drawing them. No I/O, no model."""
