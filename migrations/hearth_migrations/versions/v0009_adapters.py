"""What adapters must know after a restart, and their platform will not tell them."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("CREATE TABLE adapter_notes (platform text, key text, note jsonb NOT NULL, PRIMARY KEY (platform, key))")
