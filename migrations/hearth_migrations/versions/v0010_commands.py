"""Commands to hearth have no terms, so `forget` could find them only by reading the whole channel."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.execute("CREATE INDEX entries_commands ON entries (channel_id, sent_at) WHERE addressed AND terms IS NULL")
