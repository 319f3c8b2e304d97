"""Alembic runs this with the connection that migrate.py gives it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="expert_router_version")
with context.begin_transaction():
    context.run_migrations()
