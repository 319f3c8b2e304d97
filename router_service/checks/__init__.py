"""Checks on what goes to and comes from an expert: format, content and agreement. No I/O, no model."""
