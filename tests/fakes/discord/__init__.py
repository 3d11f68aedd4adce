"""Discord, in layers: what its servers hold, the gateway, what people do, and the REST API."""

from tests.fakes.discord.rest import FakeDiscord, reply
from tests.fakes.discord.servers import BOT_ROLE, CREATE_THREADS, FOREIGN, HISTORY, TOKEN, user, user_id

__all__ = ["BOT_ROLE", "CREATE_THREADS", "FOREIGN", "HISTORY", "TOKEN", "FakeDiscord", "reply", "user", "user_id"]
