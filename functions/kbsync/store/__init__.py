"""Everything that knows Postgres: the schema, each statement and the local server."""
