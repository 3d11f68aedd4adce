"""What is mirrored into Letta, and what was imported from it. None of these tables holds text."""

from alembic import op

revision = "0008"
down_revision = "0007"

STATEMENTS = [
    """
    CREATE TABLE letta_mirrors (
        channel_id bigint PRIMARY KEY REFERENCES channels,
        name text NOT NULL UNIQUE,  -- of its archive and block, by which they are found if a response is lost
        wanted boolean NOT NULL DEFAULT true,  -- the row stays until Letta is rid of it all
        even_if_private boolean NOT NULL,
        archive_id text,
        block_id text,
        owner bigint,
        due_at timestamptz NOT NULL DEFAULT now(),
        synced_at timestamptz,
        failures integer NOT NULL DEFAULT 0,
        problem text
    )""",
    """
    -- One try at making a passage, written before the request is sent.
    CREATE TABLE letta_passages (
        mark text PRIMARY KEY DEFAULT gen_random_uuid(),  -- the passage carries it
        channel_id bigint NOT NULL REFERENCES letta_mirrors ON DELETE CASCADE,
        entry_id bigint NOT NULL,
        version text NOT NULL,
        dated timestamptz NOT NULL,  -- the passage's date, which is all that Letta can look one up by
        tried_at timestamptz NOT NULL DEFAULT now(),
        passage_id text  -- NULL while it is not known whether Letta made it
    )""",
    "CREATE INDEX letta_passages_in_channel ON letta_passages (channel_id)",
    """
    -- Writers only add rows, with no foreign key, so that none waits for a lock of the mirror's.
    CREATE TABLE letta_changes (channel_id bigint NOT NULL)""",
    "CREATE INDEX letta_changes_in_channel ON letta_changes (channel_id)",
    """
    CREATE FUNCTION note_for_letta() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE channel bigint;
    BEGIN
        CASE TG_TABLE_NAME
            WHEN 'entries' THEN channel := NEW.channel_id;
            WHEN 'channels' THEN channel := NEW.id;
            ELSE channel := (SELECT channel_id FROM entries WHERE id = coalesce(NEW.to_id, OLD.to_id));
        END CASE;
        INSERT INTO letta_changes SELECT channel_id FROM letta_mirrors WHERE channel_id = channel;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER note_for_letta AFTER INSERT OR UPDATE ON entries FOR EACH ROW
    WHEN (NEW.kind IN ('memory', 'summary')) EXECUTE FUNCTION note_for_letta()""",
    "CREATE TRIGGER note_for_letta AFTER INSERT OR DELETE ON links FOR EACH ROW EXECUTE FUNCTION note_for_letta()",
    """
    CREATE TRIGGER note_for_letta AFTER UPDATE ON channels FOR EACH ROW
    WHEN (NEW.kind <> OLD.kind) EXECUTE FUNCTION note_for_letta()""",
    """
    -- Memories that came of another channel's, and no longer show it: a note lets go of a source that retention takes.
    CREATE TABLE borrowed (entry_id bigint PRIMARY KEY)""",
    """
    -- A memory may rest on an answer of hearth's, and that on a channel that was shared with its own.
    CREATE FUNCTION is_borrowed(entry bigint, home bigint) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        RETURN EXISTS (
            WITH RECURSIVE ancestry (key) AS (
                SELECT entry UNION SELECT unnest((SELECT sources FROM entries WHERE id = key)) FROM ancestry)
            SELECT FROM ancestry WHERE (SELECT channel_id FROM entries WHERE id = key) <> home
                OR EXISTS (SELECT FROM borrowed WHERE entry_id = key OFFSET 0));
    END $$""",
    """
    CREATE FUNCTION note_borrowed() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO borrowed SELECT OLD.id WHERE is_borrowed(OLD.id, OLD.channel_id) ON CONFLICT DO NOTHING;
        RETURN NEW;
    END $$""",
    """
    CREATE TRIGGER note_borrowed BEFORE UPDATE OF sources ON entries FOR EACH ROW
    WHEN (NEW.kind = 'memory' AND NEW.sources IS DISTINCT FROM OLD.sources) EXECUTE FUNCTION note_borrowed()""",
    """
    -- A block or passage of an agent, as it was when it was last imported.
    CREATE TABLE letta_imports (
        channel_id bigint REFERENCES channels,
        source_id text,
        agent_id text NOT NULL,
        digest text NOT NULL,
        memory_ids text[] NOT NULL,
        imported_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (channel_id, source_id)
    )""",
    "CREATE INDEX letta_imports_by_agent ON letta_imports (agent_id, imported_at)",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
