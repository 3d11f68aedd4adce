"""Postgres: fetching, supervising, migrating and querying it."""
