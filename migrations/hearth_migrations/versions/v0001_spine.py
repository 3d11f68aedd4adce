"""Channels and their messages, the inbox and outbox, spend and audit."""

from alembic import op

revision = "0001"
down_revision = None

STATEMENTS = [
    "CREATE EXTENSION IF NOT EXISTS vector",
    "CREATE EXTENSION IF NOT EXISTS btree_gin",
    """
    CREATE TABLE workspaces (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        platform text NOT NULL,
        external_id text NOT NULL,
        UNIQUE (platform, external_id)
    )""",
    """
    -- Workspaces that were told that hearth does not serve them. Nothing else of theirs is kept.
    CREATE TABLE declined_workspaces (
        platform text,
        external_id text,
        PRIMARY KEY (platform, external_id)
    )""",
    """
    CREATE TABLE channels (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        workspace_id bigint NOT NULL REFERENCES workspaces,
        platform text NOT NULL,
        external_id text NOT NULL,
        name text,
        kind text NOT NULL,
        threaded boolean NOT NULL,
        first_seen_at timestamptz NOT NULL,
        read_until timestamptz,  -- history is stored without a gap up to here
        UNIQUE (platform, external_id)
    )""",
    """
    CREATE TABLE people (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        workspace_id bigint NOT NULL REFERENCES workspaces,
        external_id text NOT NULL,
        name text,
        is_bot boolean NOT NULL,
        UNIQUE (workspace_id, external_id)
    )""",
    """
    CREATE TABLE messages (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        channel_id bigint NOT NULL REFERENCES channels,
        external_id text NOT NULL,
        thread text,
        author_id bigint REFERENCES people,  -- NULL if its deletion arrived first
        text text NOT NULL DEFAULT '',
        files jsonb NOT NULL DEFAULT '[]',
        addressed boolean NOT NULL DEFAULT false,
        own boolean NOT NULL DEFAULT false,
        deleted boolean NOT NULL DEFAULT false,  -- a tombstone, so that no late copy brings it back
        sent_at timestamptz NOT NULL,
        edited_at timestamptz,
        words tsvector GENERATED ALWAYS AS (to_tsvector('english', text)) STORED,
        UNIQUE (channel_id, external_id)
    )""",
    "CREATE INDEX messages_in_time ON messages (channel_id, sent_at)",
    "CREATE INDEX messages_in_thread ON messages (channel_id, thread, sent_at) WHERE thread IS NOT NULL",
    # Without fastupdate no search has to scan a list of pending entries.
    "CREATE INDEX messages_by_word ON messages USING gin (channel_id, words) WITH (fastupdate = off) WHERE NOT own",
    """
    -- A row with no vector is waiting for one. New text gets a new id, so a vector of the old text has nowhere to go.
    CREATE TABLE embeddings (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        message_id bigint NOT NULL UNIQUE REFERENCES messages ON DELETE CASCADE,
        channel_id bigint NOT NULL,
        vector halfvec
    )""",
    "CREATE INDEX embeddings_in_channel ON embeddings (channel_id) WHERE vector IS NOT NULL",
    "CREATE INDEX embeddings_waiting ON embeddings (id) WHERE vector IS NULL",
    """
    CREATE FUNCTION follow_message_text() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'UPDATE' THEN
            IF NEW.text = OLD.text THEN RETURN NULL; END IF;
            DELETE FROM embeddings WHERE message_id = NEW.id;
        END IF;
        IF NEW.text <> '' AND NOT NEW.own THEN
            INSERT INTO embeddings (message_id, channel_id) VALUES (NEW.id, NEW.channel_id);
        END IF;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER embeddings_follow_text AFTER INSERT OR UPDATE OF text ON messages
    FOR EACH ROW EXECUTE FUNCTION follow_message_text()""",
    """
    -- The duty to answer a message. Finished rows stay: they are what stops a second answer.
    CREATE TABLE inbox (
        message_id bigint PRIMARY KEY REFERENCES messages,
        channel_id bigint NOT NULL REFERENCES channels,
        thread text NOT NULL,  -- where the answer goes; empty for the channel itself
        from_bot boolean NOT NULL,
        asked_at timestamptz NOT NULL,
        received_at timestamptz NOT NULL DEFAULT now(),
        owner bigint,
        attempts integer NOT NULL DEFAULT 0,
        answered boolean NOT NULL DEFAULT false,
        finished boolean NOT NULL DEFAULT false
    )""",
    "CREATE INDEX inbox_open ON inbox (channel_id, thread) WHERE NOT finished",
    "CREATE UNIQUE INDEX inbox_one_at_a_time ON inbox (channel_id, thread) WHERE owner IS NOT NULL AND NOT finished",
    "CREATE INDEX inbox_from_bots ON inbox (channel_id) WHERE from_bot",
    """
    CREATE TABLE outbox (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        channel_id bigint NOT NULL REFERENCES channels,
        reply_to bigint NOT NULL REFERENCES inbox,
        position integer NOT NULL,
        body text,  -- as the platform gets it; cleared once posted
        remembered text,  -- as memory keeps it; cleared likewise
        posted_id text,
        UNIQUE (reply_to, position)
    )""",
    "CREATE INDEX outbox_posted ON outbox (channel_id, posted_id)",
    """
    -- Tokens used on a UTC day, counting open reservations in full.
    CREATE TABLE spend (
        workspace_id bigint REFERENCES workspaces,
        day date,
        tokens bigint NOT NULL,
        PRIMARY KEY (workspace_id, day)
    )""",
    """
    -- Holds the platform's ids and never message text.
    CREATE TABLE audit (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        at timestamptz NOT NULL DEFAULT now(),
        action text NOT NULL,
        platform text NOT NULL,
        workspace text NOT NULL,
        channel text,
        actor text,
        message text,
        detail jsonb NOT NULL
    )""",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
