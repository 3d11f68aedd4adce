"""Discord's failures, put in the core's terms."""

import asyncio
from collections.abc import AsyncIterable, Awaitable

import aiohttp
import discord

from hearth.chat.adapter import NoThread, RateLimited, Refused, Unconfirmed

PATIENCE = 60  # seconds, including the rate limits and server errors that discord.py waits out by itself
RETRIES = 7  # of a lookup that an event needs: Discord will not send the event again
UNKNOWN_CHANNEL = 10003


async def call[Result](request: Awaitable[Result], *, in_thread: bool = False) -> Result:
    # Shielded: cancelled while it waits out a global rate limit, discord.py would never send another request.
    task = asyncio.ensure_future(request)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        async with asyncio.timeout(PATIENCE):
            return await asyncio.shield(task)
    except discord.RateLimited as limit:
        raise RateLimited(limit.retry_after) from limit
    except discord.HTTPException as error:
        if error.status == 429:
            raise RateLimited(float(error.response.headers.get("Retry-After", 5))) from error
        if error.status >= 500 or error.status == 401:  # a token can be put right, so the answer is kept
            raise Unconfirmed(f"Discord failed ({error.status}).") from error
        kind = NoThread if in_thread and error.code == UNKNOWN_CHANNEL else Refused
        raise kind(f"Discord refused the request (status {error.status}, code {error.code}).") from error
    except (aiohttp.ClientError, OSError) as error:
        raise Unconfirmed(
            f"Discord could not be reached ({type(error).__name__}).", "Check the network, and DISCORD_API_URL if set."
        ) from error


async def collect[Result](items: AsyncIterable[Result]) -> list[Result]:
    return [item async for item in items]
