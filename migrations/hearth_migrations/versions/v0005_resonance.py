"""Sessions and their resonance, unfinished business, vitality and consolidation."""

from alembic import op

revision = "0005"
down_revision = "0004"

STATEMENTS = [
    """
    -- A closed session, an inquiry, a tension, a loop and a remark on one are entries, so they are erased like any.
    -- The title of the middle three is their status, and that of a remark the status that it leads to.
    ALTER TABLE entries ADD detail jsonb, ADD resonance vector(11), ADD archived boolean NOT NULL DEFAULT false""",
    "ALTER TABLE channels ADD keeps_resonance boolean NOT NULL DEFAULT true",
    "CREATE INDEX entries_resonant ON entries (channel_id, sent_at, id) WHERE resonance IS NOT NULL",
    "CREATE INDEX entries_sessions ON entries (channel_id, sent_at, id) WHERE kind = 'session' AND NOT deleted",
    """
    CREATE INDEX entries_unfinished ON entries (channel_id, kind, sent_at, id)
    WHERE kind IN ('inquiry', 'tension', 'loop') AND title IN ('open', 'evolving', 'escalated')""",
    """
    CREATE FUNCTION clear_record() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        NEW.detail := NULL; NEW.resonance := NULL;
        DELETE FROM links WHERE from_id = NEW.id;
        RETURN NEW;
    END $$""",
    """
    CREATE TRIGGER clear_record BEFORE UPDATE ON entries FOR EACH ROW
    WHEN (NEW.deleted AND (NEW.detail IS NOT NULL OR NEW.resonance IS NOT NULL)) EXECUTE FUNCTION clear_record()""",
    """
    -- So a status goes back when the remark that set it is erased.
    CREATE FUNCTION follow_remark() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE entries SET title = coalesce((
            SELECT title FROM entries WHERE channel_id = NEW.channel_id AND coalesce(thread, '') = NEW.thread
              AND kind = 'remark' AND NOT deleted AND title IS NOT NULL ORDER BY sent_at DESC, id DESC LIMIT 1
        ), 'open')
        WHERE id = (
            SELECT id FROM entries WHERE channel_id = NEW.channel_id AND external_id = NEW.thread AND NOT deleted
              AND kind IN ('inquiry', 'tension', 'loop'));
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER follow_remark AFTER INSERT OR UPDATE OF deleted ON entries FOR EACH ROW
    WHEN (NEW.kind = 'remark') EXECUTE FUNCTION follow_remark()""",
    """
    -- An answer goes with whatever was near it, so a record of a session only links to one whose words it has.
    -- It goes only if that answer itself is erased.
    CREATE FUNCTION follow_answer() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE echo entries;
    BEGIN
        FOR echo IN
            UPDATE entries SET deleted = true WHERE id = ANY(ARRAY(SELECT from_id FROM links WHERE to_id = NEW.id))
              AND kind IN ('session', 'inquiry', 'tension', 'loop', 'remark') AND NOT deleted RETURNING *
        LOOP
            PERFORM withdraw_derived(echo);
        END LOOP;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER follow_answer AFTER UPDATE OF deleted ON entries FOR EACH ROW
    WHEN (NEW.own AND NEW.deleted > OLD.deleted AND pg_trigger_depth() = 0) EXECUTE FUNCTION follow_answer()""",
    """
    -- It has no column for who took part.
    CREATE TABLE open_sessions (
        channel_id bigint REFERENCES channels,
        thread text,
        name text NOT NULL,  -- the id that its entry will have
        began_at timestamptz NOT NULL,
        due_at timestamptz,  -- to close; NULL if only on request
        turns integer NOT NULL,
        memories bigint[] NOT NULL,
        attempts integer NOT NULL DEFAULT 0,
        PRIMARY KEY (channel_id, thread)
    )""",
    "CREATE INDEX open_sessions_due ON open_sessions (due_at)",
    """
    CREATE TABLE memory_use (
        entry_id bigint PRIMARY KEY REFERENCES entries,
        channel_id bigint NOT NULL,
        uses integer NOT NULL,
        used_at timestamptz NOT NULL
    )""",
    "CREATE INDEX memory_use_latest ON memory_use (channel_id, used_at)",
    "INSERT INTO limits VALUES ('dream:*', 'day', 'tokens', 300000) ON CONFLICT DO NOTHING",
    """
    -- How far consolidation has come in a channel.
    CREATE TABLE dreams (
        channel_id bigint PRIMARY KEY REFERENCES channels,
        began_at timestamptz NOT NULL,  -- nothing earlier is read
        read_at timestamptz NOT NULL,  -- the time of the latest message that was
        noted_key bigint NOT NULL DEFAULT 0,  -- the last of people's notes that was
        linked_key bigint NOT NULL DEFAULT 0,
        failures integer NOT NULL DEFAULT 0,  -- at the next batch
        night timestamptz,  -- the last for which it was queued
        wake_at timestamptz,  -- when its workflow is next to be started
        owner bigint
    )""",
    """
    -- The messages that it has read. One that comes late, or is edited, is not among them.
    CREATE TABLE dreamed (entry_id bigint PRIMARY KEY REFERENCES entries, revision integer NOT NULL)""",
    "CREATE INDEX dreams_to_wake ON dreams (wake_at) WHERE wake_at IS NOT NULL",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
