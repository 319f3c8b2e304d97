"""One SQL layer for SQLite and PostgreSQL. Each query is a plain function of a connection."""
