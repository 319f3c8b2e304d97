"""`expert-router check`: an expert in any language, tried against a stand-in router."""
