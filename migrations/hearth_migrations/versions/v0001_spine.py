"""Channels and what they remember, and the inbox and outbox."""

from alembic import op

revision = "0001"
down_revision = None

STATEMENTS = [
    "CREATE EXTENSION IF NOT EXISTS vector",
    "CREATE EXTENSION IF NOT EXISTS btree_gin",
    "CREATE EXTENSION IF NOT EXISTS pg_trgm",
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
        imported boolean NOT NULL DEFAULT false,  -- known from imports alone
        retention interval,
        summary_covers int8range,  -- of entry ids
        summarising_until timestamptz,
        instructions text,
        tone text,
        roster_changes integer NOT NULL DEFAULT 0,  -- so that a list of members fetched earlier cannot undo one
        UNIQUE (platform, external_id)
    )""",
    """
    CREATE TABLE people (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        external_id text NOT NULL UNIQUE,
        name text,
        is_bot boolean NOT NULL,
        forgotten_until timestamptz  -- nothing that they said before this is stored again
    )""",
    """
    -- All that a channel remembers: messages, imported documents, passages of files, memories, and its summary.
    CREATE TABLE entries (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        channel_id bigint NOT NULL REFERENCES channels,
        external_id text NOT NULL,
        kind text NOT NULL DEFAULT 'message',
        thread text,
        author_id bigint REFERENCES people,  -- NULL if its deletion arrived first
        text text NOT NULL DEFAULT '',
        title text,  -- a passage's file, or a memory's category
        tags text[] NOT NULL DEFAULT '{}',
        files jsonb NOT NULL DEFAULT '[]',
        sources bigint[],  -- the entries that it is derived from, and goes with
        origin text[],  -- the thread and id of the message that a citation of it links to, if not itself
        addressed boolean NOT NULL DEFAULT false,
        own boolean NOT NULL DEFAULT false,
        live boolean NOT NULL DEFAULT false,  -- hearth was there: it was not imported or backfilled
        deleted boolean NOT NULL DEFAULT false,  -- a tombstone, so that no late copy brings it back
        revision integer NOT NULL DEFAULT 0,
        sent_at timestamptz NOT NULL,
        edited_at timestamptz,
        -- For search; see hearth.memory.terms. NULL if it is not evidence.
        terms integer[],
        shape integer,
        traits smallint,
        long_words text,
        UNIQUE (channel_id, external_id)
    )""",
    "CREATE INDEX entries_in_time ON entries (channel_id, sent_at, id) WHERE kind = 'message'",
    "CREATE INDEX entries_in_thread ON entries (channel_id, coalesce(thread, ''), sent_at, id)",
    "CREATE INDEX entries_remembered ON entries (channel_id, id) WHERE kind = 'memory'",
    # Without fastupdate no search has to scan a list of pending entries.
    "CREATE INDEX entries_by_term ON entries USING gin (terms) WITH (fastupdate = off) WHERE terms IS NOT NULL",
    """
    CREATE INDEX entries_by_substring ON entries USING gin (channel_id, long_words gin_trgm_ops)
    WITH (fastupdate = off) WHERE long_words IS NOT NULL""",
    "CREATE INDEX entries_by_source ON entries USING gin (sources) WHERE sources IS NOT NULL",
    """
    CREATE TABLE links (
        from_id bigint REFERENCES entries ON DELETE CASCADE,
        relation text,
        to_id bigint REFERENCES entries ON DELETE CASCADE,
        PRIMARY KEY (from_id, relation, to_id)
    )""",
    "CREATE INDEX links_to ON links (to_id)",
    """
    -- How far hearth is with reading each file of an entry.
    CREATE TABLE files (
        entry_id bigint REFERENCES entries ON DELETE CASCADE,
        file_id text,
        done boolean NOT NULL DEFAULT false,
        problem text,
        attempts integer NOT NULL DEFAULT 0,
        not_before timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (entry_id, file_id)
    )""",
    "CREATE INDEX files_by_id ON files (file_id)",
    "CREATE INDEX files_waiting ON files (entry_id) WHERE NOT done",
    """
    -- A row with no vector is waiting for one. New text gets a new id, so a vector of the old text has nowhere to go.
    CREATE TABLE embeddings (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        entry_id bigint NOT NULL UNIQUE REFERENCES entries ON DELETE CASCADE,
        channel_id bigint NOT NULL,
        signs bit varying,  -- one bit a dimension: small enough to scan a whole channel from the index
        vector halfvec
    ) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_insert_scale_factor = 0.01)""",
    "CREATE INDEX embeddings_in_channel ON embeddings (channel_id, entry_id) INCLUDE (signs) WHERE signs IS NOT NULL",
    "CREATE INDEX embeddings_waiting ON embeddings (id) WHERE signs IS NULL",
    """
    -- One row: the model that made the vectors, and the process that is making more.
    CREATE TABLE embedder (model text, owner bigint)""",
    "INSERT INTO embedder DEFAULT VALUES",
    """
    -- What someone asked to have forgotten or shared, until they confirm it.
    CREATE TABLE confirmations (
        channel_id bigint REFERENCES channels,
        thread text,
        person text,
        request_id bigint NOT NULL REFERENCES entries,
        command text NOT NULL,
        -- The entries, or NULL for all that the person said here. Or the channel to share with, and 1 if it is public.
        keys bigint[],
        expires_at timestamptz NOT NULL,
        PRIMARY KEY (channel_id, thread, person)
    )""",
    """
    -- The duty to answer a message. Finished rows stay: they are what stops a second answer.
    CREATE TABLE inbox (
        message_id bigint PRIMARY KEY REFERENCES entries,
        channel_id bigint NOT NULL REFERENCES channels,
        thread text NOT NULL,  -- where the answer goes; empty for the channel itself
        from_bot boolean NOT NULL,
        asked_at timestamptz NOT NULL,
        received_at timestamptz NOT NULL DEFAULT now(),
        owner bigint,
        attempts integer NOT NULL DEFAULT 0,
        rewrites integer NOT NULL DEFAULT 0,  -- attempts after the first that came as far as the model
        drafted boolean NOT NULL DEFAULT false,  -- a draft may have been posted
        answered boolean NOT NULL DEFAULT false,
        sources bigint[],  -- of the answer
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
        approval text,  -- the code that its buttons carry
        posted_id text,
        UNIQUE (reply_to, position)
    )""",
    "CREATE INDEX outbox_posted ON outbox (channel_id, posted_id)",
    """
    -- An answer that has not begun to go out is written again. One that has ends where it is.
    CREATE FUNCTION withdraw_answer(duty bigint) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        DELETE FROM outbox WHERE reply_to = duty AND posted_id IS NULL;
        UPDATE inbox SET sources = NULL, drafted = true, answered = EXISTS (SELECT FROM outbox WHERE reply_to = duty)
        WHERE message_id = duty;
    END $$""",
    """
    -- Erasure lives here so that no writer can forget it. See docs/memory.md.
    CREATE FUNCTION withdraw_derived(changed entries) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        origins bigint[] := ARRAY[changed.id];
        gone bigint[];
    BEGIN
        IF changed.kind = 'message' AND NOT changed.own THEN
            UPDATE channels SET summary_covers = NULL WHERE id = changed.channel_id AND summary_covers @> changed.id;
            IF FOUND THEN
                origins := origins || ARRAY(
                    SELECT id FROM entries WHERE channel_id = changed.channel_id AND external_id = 'hearth:summary');
            END IF;
        END IF;
        -- Twice: the first pass waits for answers that are being recorded, and the second then sees them.
        FOR pass IN 1..2 LOOP
            gone := ARRAY(
                WITH RECURSIVE derived (id) AS (
                    SELECT unnest(origins) UNION
                    SELECT e.id FROM derived, LATERAL (
                        SELECT id FROM entries WHERE sources @> ARRAY[derived.id] OFFSET 0) e
                ) SELECT id FROM derived);
            EXIT WHEN pass = 2;
            PERFORM withdraw_answer(message_id) FROM inbox WHERE NOT finished AND sources && gone FOR UPDATE;
            EXIT WHEN NOT FOUND AND cardinality(gone) = 1;
        END LOOP;
        -- A bot may edit its status message all day, and an approval has to outlast that.
        UPDATE approvals SET steps = NULL, sources = NULL, state = replace(state, 'pending', 'withdrawn')
        WHERE sources && gone AND (changed.deleted OR NOT (SELECT is_bot FROM people WHERE id = changed.author_id));
        gone := array_remove(gone, changed.id);
        IF cardinality(gone) > 0 THEN
            DELETE FROM entries WHERE id = ANY(gone) AND kind = 'passage';
            UPDATE entries SET deleted = true WHERE id = ANY(gone) AND NOT deleted;
        END IF;
    END $$""",
    """
    CREATE FUNCTION revise_entry() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF NEW.deleted THEN
            NEW.text := ''; NEW.title := NULL; NEW.tags := '{}'; NEW.files := '[]'; NEW.sources := NULL;
            NEW.terms := NULL; NEW.shape := NULL; NEW.traits := NULL; NEW.long_words := NULL;
        END IF;
        -- A summary that rolls on takes nothing back.
        IF NEW.deleted > OLD.deleted OR (NEW.text, NEW.files) <> (OLD.text, OLD.files) AND NEW.kind <> 'summary' THEN
            NEW.revision := OLD.revision + 1;
        END IF;
        RETURN NEW;
    END $$""",
    "CREATE TRIGGER revise BEFORE UPDATE ON entries FOR EACH ROW EXECUTE FUNCTION revise_entry()",
    """
    CREATE FUNCTION follow_entry() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'UPDATE' THEN
            DELETE FROM embeddings WHERE entry_id = NEW.id;
            DELETE FROM files WHERE entry_id = NEW.id;
            IF NEW.deleted AND NEW.kind = 'memory' THEN
                DELETE FROM links WHERE from_id = NEW.id;
                DELETE FROM links WHERE to_id = NEW.id;
            END IF;
            IF pg_trigger_depth() = 1 THEN PERFORM withdraw_derived(NEW); END IF;
        END IF;
        IF NEW.terms IS NOT NULL THEN
            INSERT INTO embeddings (entry_id, channel_id) VALUES (NEW.id, NEW.channel_id);
        END IF;
        IF NEW.files <> '[]' AND NOT NEW.own THEN
            INSERT INTO files (entry_id, file_id)
            SELECT DISTINCT NEW.id, f ->> 'id' FROM jsonb_array_elements(NEW.files) f;
        END IF;
        RETURN NULL;
    END $$""",
    "CREATE TRIGGER follow_insert AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION follow_entry()",
    """
    CREATE TRIGGER follow_update AFTER UPDATE ON entries
    FOR EACH ROW WHEN (NEW.revision <> OLD.revision) EXECUTE FUNCTION follow_entry()""",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
