"""The router: it decides which experts a request needs, calls them and answers."""
