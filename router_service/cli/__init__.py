"""The `expert-router` command: a module for each of its commands, loaded when it is run."""
