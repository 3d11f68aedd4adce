"""Policy, budgets, audit, tools and their approvals."""

from alembic import op

revision = "0002"
down_revision = "0001"

POLICY = [
    """
    -- OpenFGA's relationship tuples. A channel, its memory and a workspace go by hearth's ids.
    CREATE TABLE tuples (object text, relation text, subject text, PRIMARY KEY (object, relation, subject))""",
    "CREATE INDEX tuples_by_subject ON tuples (subject, object) INCLUDE (relation)",
    "CREATE TABLE openfga (url text PRIMARY KEY, store_id text, model_id text, model_digest text)",
    """
    -- Tuples that the OpenFGA server has yet to hear about.
    CREATE TABLE tuple_changes (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        object text NOT NULL,
        relation text NOT NULL,
        subject text NOT NULL
    )""",
    """
    CREATE FUNCTION follow_tuple() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        changed tuples := coalesce(NEW, OLD);
        source bigint := substring(OLD.object FROM '^(?:memory|channel):([0-9]+)$');
    BEGIN
        INSERT INTO tuple_changes (object, relation, subject)
        SELECT changed.object, changed.relation, changed.subject WHERE EXISTS (TABLE openfga);
        -- An answer that is still waiting to go out must not outlive the right to what it drew on.
        IF source IS NOT NULL THEN
            PERFORM withdraw_answer(message_id) FROM inbox i
            WHERE NOT finished AND channel_id <> source
              AND EXISTS (SELECT FROM entries WHERE id = ANY(i.sources) AND channel_id + 0 = source)
            FOR UPDATE;
        END IF;
        RETURN NULL;
    END $$""",
    "CREATE TRIGGER follow AFTER INSERT OR DELETE ON tuples FOR EACH ROW EXECUTE FUNCTION follow_tuple()",
    """
    CREATE FUNCTION describe_channel() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        channel text := 'channel:' || NEW.id;
        memory text := 'memory:' || NEW.id;
    BEGIN
        DELETE FROM tuples
        WHERE object IN (channel, memory) AND relation IN ('workspace', 'public', 'direct', 'while_private');
        INSERT INTO tuples SELECT object, relation, subject FROM (VALUES
            (channel, 'workspace', 'workspace:' || NEW.workspace_id, true),
            (memory, 'home', channel, TG_OP = 'INSERT'),
            (channel, NEW.kind, 'person:*', NEW.kind <> 'private'),
            (channel, 'while_private', channel, NEW.kind <> 'public'),
            (memory, 'public', 'channel:*', NEW.kind = 'public')
        ) AS facts (object, relation, subject, holds) WHERE holds;
        RETURN NULL;
    END $$""",
    "CREATE TRIGGER describe_new AFTER INSERT ON channels FOR EACH ROW EXECUTE FUNCTION describe_channel()",
    """
    CREATE TRIGGER describe_changed AFTER UPDATE ON channels FOR EACH ROW
    WHEN ((NEW.workspace_id, NEW.kind) <> (OLD.workspace_id, OLD.kind)) EXECUTE FUNCTION describe_channel()""",
]

BUDGETS = [
    """
    CREATE TABLE limits (
        account text,
        period text,
        unit text,
        amount numeric NOT NULL,
        PRIMARY KEY (account, period, unit)
    )""",
    """
    -- In US dollars a token, as the operator set them.
    CREATE TABLE prices (model text PRIMARY KEY, input numeric NOT NULL, output numeric NOT NULL)""",
    """
    -- One model call.
    CREATE TABLE charges (
        id uuid PRIMARY KEY,
        at timestamptz NOT NULL DEFAULT now(),
        day date NOT NULL,
        accounts text[] NOT NULL,
        asker text,  -- the person's account, if this is the first call for a question of theirs
        purpose text NOT NULL,
        model text NOT NULL,
        tokens bigint NOT NULL,
        cost numeric,  -- NULL if the model has no known price
        state text NOT NULL DEFAULT 'open',  -- then settled, estimated or cut_off
        owner bigint
    )""",
    "CREATE INDEX charges_open ON charges (at) WHERE state = 'open'",
    "CREATE INDEX charges_by_asker ON charges (asker, at) WHERE asker IS NOT NULL",
    """
    -- The sum of an account's closed charges on a UTC day.
    CREATE TABLE spend (
        account text,
        day date,
        tokens bigint NOT NULL,
        cost numeric NOT NULL,
        PRIMARY KEY (account, day)
    )""",
    """
    CREATE TYPE standing AS (account text, period text, unit text, amount numeric, spent numeric, held numeric)""",
    """
    -- Each limit that applies to these accounts. One statement, so no charge is counted twice or not at all.
    CREATE FUNCTION standing(names text[], today date, daily_tokens bigint) RETURNS SETOF standing
    LANGUAGE plpgsql STABLE AS $$
    BEGIN
        RETURN QUERY SELECT name, l.period, l.unit, l.amount,
            CASE l.unit WHEN 'questions' THEN (
                SELECT count(*) FROM charges WHERE asker = name AND at > now() - interval '1 minute'
            ) ELSE (
                SELECT coalesce(sum(CASE l.unit WHEN 'tokens' THEN tokens ELSE cost END), 0) FROM spend
                WHERE account = name AND day >= date_trunc(l.period, CAST(today AS timestamp))::date
            ) END, (
                SELECT coalesce(sum(CASE l.unit WHEN 'tokens' THEN tokens WHEN 'usd' THEN cost END), 0) FROM charges
                WHERE state = 'open' AND name = ANY(accounts)
            )
        FROM unnest(names) AS name, LATERAL (
            SELECT DISTINCT ON (period, unit) period, unit, amount FROM (
                SELECT period, unit, amount, (account <> name)::int AS distance FROM limits
                WHERE account IN (name, split_part(name, ':', 1) || ':*')
                UNION ALL
                SELECT 'day', 'tokens', daily_tokens, 2 WHERE starts_with(name, 'workspace:')
            ) candidates ORDER BY period, unit, distance
        ) l ORDER BY l.period DESC;
    END $$""",
    """
    -- One statement, so that the lock is never held while a client takes its time.
    CREATE FUNCTION reserve(
        charge uuid, names text[], today date, daily_tokens bigint, share numeric, asking text, job text, used text,
        process bigint, input_tokens bigint, INOUT output bigint, least_output bigint,
        INOUT input_price numeric, INOUT output_price numeric,
        OUT outcome text, OUT account text, OUT period text, OUT unit text, OUT amount numeric, OUT spent numeric,
        OUT room bigint
    ) LANGUAGE plpgsql AS $$
    DECLARE
        applying standing[];
        l standing;
        left_over numeric;
        each_in numeric;
        each_out numeric;
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('hearth'), hashtext('budgets'));
        SELECT coalesce(max(p.input), input_price), coalesce(max(p.output), output_price) INTO input_price, output_price
        FROM prices p WHERE p.model = used;
        applying := ARRAY(SELECT s FROM standing(names, today, daily_tokens) s);
        -- First shrink the output to what is not spent. Then see whether others hold too much of that.
        FOR pass IN 1..2 LOOP
            FOREACH l IN ARRAY applying LOOP
                SELECT l.account, l.period, l.unit, l.amount, l.spent INTO account, period, unit, amount, spent;
                each_in := CASE unit WHEN 'usd' THEN input_price ELSE 1 END;
                each_out := CASE unit WHEN 'usd' THEN output_price ELSE 1 END;
                left_over := greatest(amount * share - spent, 0);
                IF unit = 'questions' THEN
                    outcome := CASE WHEN asking IS NOT NULL AND spent >= amount THEN 'spent' END;
                    room := 0;
                ELSIF each_in IS NULL THEN
                    outcome := 'unpriced';
                ELSIF input_tokens * each_in + least_output * each_out > left_over THEN
                    outcome := 'spent';
                    room := coalesce(floor((left_over - least_output * each_out) / nullif(each_in, 0)), 0);
                ELSIF pass = 1 THEN
                    output := least(output, floor((left_over - input_tokens * each_in) / nullif(each_out, 0)));
                ELSIF l.held > 0 AND input_tokens * each_in + output * each_out > left_over - l.held THEN
                    outcome := 'wait';
                END IF;
                IF outcome IS NOT NULL THEN RETURN; END IF;
            END LOOP;
        END LOOP;
        INSERT INTO charges (id, day, accounts, asker, purpose, model, tokens, cost, owner) VALUES (
            charge, today, names, asking, job, used, input_tokens + output,
            input_tokens * input_price + output * output_price, process);
        outcome := 'reserved';
    END $$""",
]

AUDIT = [
    """
    -- Holds the platform's ids and never message text.
    CREATE TABLE audit (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        at timestamptz NOT NULL,
        action text NOT NULL,
        platform text,
        workspace text,
        channel text,
        thread text,
        actor text NOT NULL,
        message text,
        verdict text NOT NULL,
        detail text NOT NULL,  -- JSON, byte for byte as it was signed
        key_id text NOT NULL,
        signature bytea NOT NULL,
        position bigint,  -- in its key's chain; NULL until it is linked
        link bytea
    )""",
    "CREATE INDEX audit_in_chain ON audit (key_id, position, id)",
    "CREATE INDEX audit_in_thread ON audit (channel, coalesce(thread, ''), id)",
    "CREATE INDEX audit_in_time ON audit USING brin (at)",
]

TOOLS = [
    """
    -- What each MCP server offered when the operator last asked it. The model is shown this, and no later version.
    CREATE TABLE tools (
        name text PRIMARY KEY,
        server text NOT NULL,
        own_name text NOT NULL,  -- what the server calls it
        description text NOT NULL,
        parameters text NOT NULL  -- a JSON schema
    )""",
    "CREATE TABLE safe_tools (name text PRIMARY KEY)",
    """
    -- A tool call that waits for a person, with all that is needed to carry on afterwards.
    CREATE TABLE approvals (
        code text PRIMARY KEY,
        channel_id bigint NOT NULL REFERENCES channels,
        question_id bigint NOT NULL REFERENCES entries,
        asked_in bigint NOT NULL UNIQUE REFERENCES inbox,  -- the duty whose answer showed it
        tool text NOT NULL,
        steps text,  -- JSON: the calls so far, ending with this one. Cleared once it is over.
        sources bigint[],
        state text NOT NULL DEFAULT 'pending',  -- then running and ran, denied, expired or withdrawn
        decided_in bigint,  -- the duty that carries the decision out
        expires_at timestamptz NOT NULL,
        closed boolean NOT NULL DEFAULT false  -- its buttons have been taken away
    )""",
    "CREATE INDEX approvals_open ON approvals (expires_at) WHERE NOT closed",
    "CREATE INDEX approvals_in_channel ON approvals (channel_id, expires_at)",
    "CREATE INDEX approvals_by_source ON approvals USING gin (sources) WHERE sources IS NOT NULL",
    """
    CREATE TABLE notices (
        key text PRIMARY KEY,
        channel_id bigint NOT NULL REFERENCES channels,
        thread text,
        person text,  -- whom to tell in private
        replaces text,  -- or a message to edit; with neither, it is for the admins
        body text,  -- Markdown; cleared once sent
        posted_id text,
        attempts integer NOT NULL DEFAULT 0,
        not_before timestamptz NOT NULL DEFAULT now()
    )""",
    "CREATE INDEX notices_waiting ON notices (not_before) WHERE body IS NOT NULL",
    "CREATE INDEX notices_posted ON notices (posted_id) WHERE posted_id IS NOT NULL",
    """
    -- What has been said once, and in answer to which message.
    CREATE TABLE told (key text PRIMARY KEY, occasion bigint NOT NULL)""",
]


def upgrade() -> None:
    for statement in [*POLICY, *BUDGETS, *AUDIT, *TOOLS]:
        op.get_bind().exec_driver_sql(statement)
