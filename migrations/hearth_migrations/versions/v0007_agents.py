"""Projects, tokens, and what other agents look things up by."""

from alembic import op

revision = "0007"
down_revision = "0006"

STATEMENTS = [
    "ALTER TABLE channels ADD description text, ADD archived boolean NOT NULL DEFAULT false",
    "CREATE INDEX channels_by_id ON channels (external_id)",
    "CREATE INDEX channels_by_name ON channels (lower(name))",
    """
    -- What it may read and write is in `tuples`.
    CREATE TABLE tokens (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        digest bytea NOT NULL UNIQUE,
        name text NOT NULL,
        maker text NOT NULL,
        workspace_id bigint REFERENCES workspaces,  -- NULL if an operator made it
        may_write boolean NOT NULL,
        per_minute integer NOT NULL,
        made_at timestamptz NOT NULL DEFAULT now(),
        expires_at timestamptz NOT NULL,
        used_at timestamptz
    )""",
    "ALTER TABLE open_sessions ADD scores real[]",
    "CREATE INDEX open_sessions_by_name ON open_sessions (name)",
    """
    CREATE INDEX entries_by_name ON entries (external_id)
    WHERE kind IN ('memory', 'session', 'inquiry', 'tension', 'loop') AND NOT deleted""",
    """
    CREATE INDEX entries_matters ON entries (channel_id, kind, sent_at, id)
    WHERE kind IN ('inquiry', 'tension', 'loop') AND NOT deleted""",
    "CREATE INDEX entries_with_files ON entries (channel_id, id) WHERE files <> '[]'",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
