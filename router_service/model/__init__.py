"""What the router asks of a language model, when it has one."""
