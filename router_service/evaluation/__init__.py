"""Scores the routing on labelled requests: the files, the run and the report of `expert-router eval`."""
