"""The console: sign-ins, its chat, a channel's own model, and what keeps its pages quick."""

from alembic import op

revision = "0006"
down_revision = "0005"

# Follows a relation `closed` of charges.
ADD_TO_USAGE = """
    INSERT INTO usage AS u
    SELECT dimension, day, workspace, name, count(*), sum(tokens), coalesce(sum(cost), 0) FROM closed, LATERAL (
        SELECT CAST(split_part(accounts[1], ':', 2) AS bigint) AS workspace) w, LATERAL (
        VALUES ('purpose', purpose), ('model', model) UNION ALL
        SELECT split_part(account, ':', 1), account FROM unnest(accounts) account
        WHERE split_part(account, ':', 1) IN ('channel', 'person')) d (dimension, name)
    WHERE tokens > 0 GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    ON CONFLICT (dimension, day, workspace_id, name) DO UPDATE
    SET calls = u.calls + excluded.calls, tokens = u.tokens + excluded.tokens, cost = u.cost + excluded.cost
"""

STATEMENTS = [
    "ALTER TABLE channels ADD model text",
    "ALTER TABLE notices ADD is_secret boolean NOT NULL DEFAULT false",
    """
    -- A link that has not been opened, or the browser that opened one.
    CREATE TABLE sign_ins (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        digest bytea NOT NULL UNIQUE,
        is_link boolean NOT NULL,
        person text NOT NULL,
        workspace_id bigint REFERENCES workspaces,  -- NULL for an operator
        began_at timestamptz NOT NULL DEFAULT now(),
        expires_at timestamptz NOT NULL
    )""",
    """
    -- Who a company account is in chat.
    CREATE TABLE identities (
        issuer text,
        subject text,
        person text NOT NULL,
        workspace_id bigint NOT NULL REFERENCES workspaces,
        PRIMARY KEY (issuer, subject)
    )""",
    """
    -- hearth's side of a console chat, as it is shown.
    CREATE TABLE console_posts (
        channel_id bigint REFERENCES channels,
        id text,
        body text NOT NULL,
        sent_at timestamptz NOT NULL,
        PRIMARY KEY (channel_id, id)
    )""",
    "CREATE INDEX console_posts_in_time ON console_posts (channel_id, sent_at)",
    """
    CREATE FUNCTION withdraw_console_post() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE console_posts SET body = '' WHERE channel_id = NEW.channel_id AND id = NEW.external_id;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER withdraw_console_post AFTER UPDATE OF deleted ON entries FOR EACH ROW
    WHEN (NEW.own AND NEW.deleted) EXECUTE FUNCTION withdraw_console_post()""",
    """
    CREATE FUNCTION withdraw_console_checklist() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE console_posts SET body = '' WHERE channel_id = NEW.channel_id AND id = NEW.checklist;
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER withdraw_console_checklist AFTER UPDATE OF erasures ON tasks FOR EACH ROW
    WHEN (NEW.erasures > OLD.erasures) EXECUTE FUNCTION withdraw_console_checklist()""",
    """
    -- Closed charges of a UTC day, summed four times over: by channel, person, model and purpose.
    CREATE TABLE usage (
        dimension text,
        day date,
        workspace_id bigint,
        name text,
        calls bigint NOT NULL,
        tokens bigint NOT NULL,
        cost numeric NOT NULL,
        PRIMARY KEY (dimension, day, workspace_id, name)
    )""",
    f"WITH closed AS (SELECT * FROM charges WHERE state <> 'open') {ADD_TO_USAGE}",
    f"""
    -- The statement that closes a charge has locked its workspace's row of `spend`, so two of these cannot deadlock.
    CREATE FUNCTION follow_charges() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        {ADD_TO_USAGE};
        RETURN NULL;
    END $$""",
    """
    CREATE TRIGGER follow AFTER UPDATE ON charges REFERENCING NEW TABLE AS closed
    FOR EACH STATEMENT EXECUTE FUNCTION follow_charges()""",
    "DROP INDEX audit_in_time",
    "CREATE INDEX audit_in_time ON audit (at, id)",
    "CREATE INDEX audit_in_workspace ON audit (workspace, at, id)",
    "CREATE INDEX audit_in_channel ON audit (channel, at, id)",
    "CREATE INDEX audit_by_actor ON audit (actor, at, id)",
    "CREATE INDEX audit_by_action ON audit (action, at, id)",
    "CREATE INDEX audit_by_deed ON audit (actor, action, at, id)",
    "CREATE STATISTICS audit_deeds (mcv) ON actor, action FROM audit",  # most pairs never occur
    "CREATE INDEX audit_denied ON audit (at, id) WHERE verdict = 'denied'",
    "CREATE INDEX entries_documents ON entries (channel_id, id) WHERE kind = 'document' AND NOT deleted",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
