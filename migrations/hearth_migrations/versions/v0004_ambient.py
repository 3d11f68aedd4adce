"""Ambient mode."""

from alembic import op

revision = "0004"
down_revision = "0003"

STATEMENTS = [
    "ALTER TABLE people ADD opted_out boolean NOT NULL DEFAULT false",
    "CREATE INDEX people_opted_out ON people (external_id) WHERE opted_out",
    """
    -- A channel with no row is off.
    CREATE TABLE ambient_channels (
        channel_id bigint PRIMARY KEY REFERENCES channels,
        mode text NOT NULL DEFAULT 'off',  -- or shadow, live
        threshold float8 NOT NULL DEFAULT 0.7,
        cooldown interval NOT NULL DEFAULT '30 minutes',
        daily_posts integer NOT NULL DEFAULT 5,
        quiet_from time,
        quiet_until time,
        zone text NOT NULL DEFAULT 'UTC',
        muted_until timestamptz,
        mute_changed_at timestamptz  -- by the platform's clock, so that a late copy changes nothing
    )""",
    "INSERT INTO limits VALUES ('ambient:*', 'day', 'tokens', 200000) ON CONFLICT DO NOTHING",
    """
    -- Messages on their way through the funnel.
    CREATE TABLE ambient_queue (
        entry_id bigint PRIMARY KEY REFERENCES entries,
        channel_id bigint NOT NULL REFERENCES channels,
        mode text NOT NULL,  -- as it was when the message came
        score float8,  -- the gate's, once it has passed
        due_at timestamptz NOT NULL DEFAULT now(),
        owner bigint,
        attempts integer NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX ambient_queue_due ON ambient_queue (channel_id, due_at)",
    """
    -- What was found for a message, and what the judge made of it.
    CREATE TABLE ambient_drafts (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        entry_id bigint NOT NULL UNIQUE REFERENCES entries,
        channel_id bigint NOT NULL REFERENCES channels,
        thread text NOT NULL,  -- where it would go
        mode text NOT NULL,
        at timestamptz NOT NULL DEFAULT now(),
        relevance float8,  -- NULL if there was no model to ask
        body text,
        cited bigint[] NOT NULL,
        sources bigint[],  -- all that the judge was shown; NULL once any of it has changed
        reason text,  -- why it was not posted
        spoke_at timestamptz,  -- when it was, or in shadow mode would have been
        report_id bigint UNIQUE,
        spent text,  -- JSON: what a post cost
        posted_id text,
        has_raised boolean NOT NULL DEFAULT false  -- the threshold
    )""",
    "CREATE INDEX ambient_drafts_in_channel ON ambient_drafts (channel_id, id)",
    "CREATE INDEX ambient_drafts_spoken ON ambient_drafts (channel_id, spoke_at) WHERE spoke_at IS NOT NULL",
    "CREATE INDEX ambient_drafts_in_thread ON ambient_drafts (channel_id, thread) WHERE spoke_at IS NOT NULL",
    "CREATE INDEX ambient_drafts_posted ON ambient_drafts (posted_id) WHERE posted_id IS NOT NULL",
    """
    CREATE INDEX ambient_drafts_by_source ON ambient_drafts USING gin (sources)
    WITH (fastupdate = off) WHERE sources IS NOT NULL""",
    """
    CREATE TABLE ambient_feedback (
        draft_id bigint REFERENCES ambient_drafts,
        person text,
        is_good boolean NOT NULL,
        PRIMARY KEY (draft_id, person)
    )""",
    """
    CREATE FUNCTION queue_for_ambient() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO ambient_queue (entry_id, channel_id, mode)
        SELECT NEW.id, channel_id, mode FROM ambient_channels WHERE channel_id = NEW.channel_id AND mode <> 'off';
        IF FOUND THEN PERFORM pg_notify('hearth', 'ambient'); END IF;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER queue_for_ambient AFTER INSERT ON entries FOR EACH ROW
    WHEN (NEW.live AND NEW.kind = 'message' AND NOT (NEW.own OR NEW.addressed)) EXECUTE FUNCTION queue_for_ambient()""",
    """
    CREATE FUNCTION withdraw_drafts() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE ambient_drafts SET body = NULL, sources = NULL WHERE sources @> ARRAY[OLD.id];
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER withdraw_drafts_edited AFTER UPDATE ON entries FOR EACH ROW
    WHEN (NEW.revision <> OLD.revision) EXECUTE FUNCTION withdraw_drafts()""",
    "CREATE TRIGGER withdraw_drafts_deleted AFTER DELETE ON entries FOR EACH ROW EXECUTE FUNCTION withdraw_drafts()",
    """
    -- A post that is waiting in the outbox meets the gates again, as they now are.
    CREATE FUNCTION follow_ambient_channel() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM withdraw_answer(i.message_id) FROM inbox i JOIN reports r ON r.entry_id = i.message_id
        WHERE i.channel_id = NEW.channel_id AND NOT i.finished AND i.answered AND r.kind = 'ambient' FOR UPDATE OF i;
        RETURN NULL;
    END $$""",
    "CREATE TRIGGER follow AFTER UPDATE ON ambient_channels FOR EACH ROW EXECUTE FUNCTION follow_ambient_channel()",
    """
    CREATE FUNCTION note_ambient_post() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE ambient_drafts SET posted_id = NEW.posted_id, spoke_at = now(), reason = NULL
        WHERE report_id = NEW.reply_to;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER note_ambient_post AFTER INSERT OR UPDATE ON outbox FOR EACH ROW
    WHEN (NEW.posted_id IS NOT NULL AND NEW.position = 1) EXECUTE FUNCTION note_ambient_post()""",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
