"""Runs plans of more than one call. graph.py and checkpoints.py are the only importers of LangGraph."""
