"""What hearth has to say besides answers: a private word, a warning to admins, or the end of an approval."""

from sqlalchemy import text

from hearth.storage.database import Queries

DIRECT = "direct"  # in place of a thread: a direct message to an admin

# Admins are reached on their workspace's platform, which a channel of the console is not on.
ADD = text("""
    INSERT INTO notices (key, channel_id, thread, person, replaces, body, is_secret)
    VALUES (:key, coalesce((
        SELECT min(c.id) FROM channels here JOIN workspaces w ON w.id = here.workspace_id
        JOIN channels c ON (c.workspace_id, c.platform) = (w.id, w.platform)
        WHERE here.id = :channel AND here.platform <> w.platform
          AND CAST(:person AS text) IS NULL AND CAST(:replaces AS text) IS NULL
    ), :channel), :thread, :person, :replaces, :body, :is_secret) ON CONFLICT DO NOTHING RETURNING 1
""")
TELL = text("""
    INSERT INTO told VALUES (:key, :occasion) ON CONFLICT (key) DO UPDATE SET key = excluded.key
    RETURNING occasion = :occasion
""")


async def add(
    queries: Queries,
    key: str,
    channel_id: int,
    markdown: str,
    *,
    thread: str | None = None,
    person: str | None = None,
    replaces: str | None = None,
    is_secret: bool = False,
) -> bool:
    """For the workspace's admins, unless it is for a `person` or `replaces` a message. A key is used once."""
    where = {"channel": channel_id, "thread": thread, "person": person, "replaces": replaces}
    return bool(await queries.run(ADD, key=key, body=markdown, is_secret=is_secret, **where))


async def is_news(queries: Queries, key: str, occasion: int) -> bool:
    """True for the first occasion to ask about this key, however often that one asks."""
    return bool((await queries.run(TELL, key=key, occasion=occasion))[0][0])
