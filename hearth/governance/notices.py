"""What hearth has to say besides answers: a private word, a warning to admins, or the end of an approval."""

from sqlalchemy import text

from hearth.storage.database import Queries

DIRECT = "direct"  # in place of a thread: a direct message to an admin

ADD = text("""
    INSERT INTO notices (key, channel_id, thread, person, replaces, body)
    VALUES (:key, :channel, :thread, :person, :replaces, :body) ON CONFLICT DO NOTHING RETURNING 1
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
) -> bool:
    """For the workspace's admins, unless it is for a `person` or `replaces` a message. A key is used once."""
    where = {"channel": channel_id, "thread": thread, "person": person, "replaces": replaces}
    return bool(await queries.run(ADD, key=key, body=markdown, **where))


async def is_news(queries: Queries, key: str, occasion: int) -> bool:
    """True for the first occasion to ask about this key, however often that one asks."""
    return bool((await queries.run(TELL, key=key, occasion=occasion))[0][0])
