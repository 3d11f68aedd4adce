"""What hearth asks of a Letta server, through letta-client."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import letta_client.resources  # now, or the client imports it at its first request and holds up every answer
from letta_client import APIConnectionError, APIStatusError, NotFoundError, omit
from letta_client.types import BlockResponse

from hearth.errors import HearthError, Missing, Unavailable
from hearth.settings import Settings

PATIENCE = 60  # seconds; a passage is embedded before its request is answered
PAGE = 100  # the most that a search returns
BLOCK_LIMIT = 20_000  # characters, for a new block
MARK = "hearth"  # a key in the metadata of all that hearth writes
_AGENT_ID = re.compile(r"agent-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Agent:
    id: str
    name: str


@dataclass(frozen=True)
class Item:
    """A block or a passage."""

    id: str
    text: str
    tags: Sequence[str]
    mark: str | None  # None unless hearth wrote it
    at: datetime


class Server:
    """Passages are read as plain JSON: the client's models take long over the 4,096 numbers in each."""

    def __init__(self, settings: Settings) -> None:
        self._embedding = settings.letta_embedding
        # A retry could make a second passage.
        self._client = letta_client.AsyncLetta(base_url=settings.letta_url, max_retries=0, timeout=PATIENCE)
        # Given no key, the client would send LETTA_API_KEY, which may be another server's.
        self._client.api_key = settings.letta_token.get_secret_value() if settings.letta_token else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def check(self) -> str:
        """Return its version."""
        with _failures():
            health: Any = await (await self._client.with_raw_response.health()).json()
            await self._client.archives.list(limit=1)  # health needs no token
            if self._embedding and self._embedding not in [
                model.handle for model in await self._client.models.embeddings.list()
            ]:
                raise HearthError(f"Letta has no embedding model {self._embedding}.", "Check HEARTH_LETTA_EMBEDDING.")
            return str(health["version"])

    async def archives(self, name: str, known: str | None) -> list[str]:
        """Those with the name, after the known one, which someone may have renamed."""
        with _failures():
            found = [one.id async for one in self._client.archives.list(name=name, order="asc", limit=PAGE)]
            if known and known not in found:
                with suppress(NotFoundError):
                    found.append((await self._client.archives.retrieve(known)).id)
        return sorted(found, key=lambda one: one != known)

    async def make_archive(self, name: str, description: str) -> str:
        with _failures():
            embedding = self._embedding or omit
            return (await self._client.archives.create(name=name, description=description, embedding=embedding)).id

    async def delete_archive(self, archive: str) -> None:
        with _failures(), suppress(NotFoundError):
            await self._client.archives.delete(archive)

    async def blocks(self, label: str, known: str | None) -> list[BlockResponse]:
        """As for archives."""
        with _failures():
            found = [one async for one in self._client.blocks.list(label=label, limit=PAGE)]
            if known and all(one.id != known for one in found):
                with suppress(NotFoundError):
                    found.append(await self._client.blocks.retrieve(known))
        return sorted(found, key=lambda one: one.id != known)

    async def make_block(self, label: str, description: str) -> BlockResponse:
        """Empty, so that one whose response is lost holds no text."""
        with _failures():
            return await self._client.blocks.create(
                label=label,
                value="",
                description=description,
                limit=BLOCK_LIMIT,
                read_only=True,
                metadata={MARK: label},
            )

    async def fill_block(self, block: BlockResponse, text: str) -> bool:
        """Return whether it changed. The server leaves it to writers to keep to a block's limit."""
        limit = block.limit or BLOCK_LIMIT
        value = text if len(text) <= limit else f"{text[: limit - 1]}…"
        if value != block.value:
            with _failures():
                await self._client.blocks.update(block.id, value=value)
        return value != block.value

    async def delete_block(self, block: BlockResponse) -> None:
        """It is emptied first: an update rebuilds the prompts of the block's agents, and a deletion does not."""
        await self.fill_block(block, "")
        with _failures(), suppress(NotFoundError):
            await self._client.blocks.delete(block.id)

    async def add_passage(self, archive: str, text: str, tags: Sequence[str], mark: str, at: datetime) -> str:
        with _failures():
            response = await self._client.archives.passages.with_raw_response.create(
                archive, text=text, tags=list(tags), metadata={MARK: mark}, created_at=at.isoformat()
            )
            return _passage(await response.json()).id

    async def delete_passage(self, archive: str, passage: str) -> None:
        with _failures(), suppress(NotFoundError):
            await self._client.archives.passages.delete(passage, archive_id=archive)

    async def passages(self, archive: str, at: datetime | None = None) -> list[Item]:
        """All, or those with one date. An archive has no list, but a search for nothing gives the oldest first."""
        found: dict[str, Item] = {}
        start = at
        while True:
            with _failures():
                response = await self._client.passages.with_raw_response.search(
                    archive_id=archive, start_date=start or omit, end_date=at or omit, limit=PAGE
                )
                hits: Any = await response.json()
                page = [_passage(hit["passage"]) for hit in hits]
            found |= {one.id: one for one in page}
            if len(page) < PAGE:
                return list(found.values())
            # A whole page with one date would come back for ever. hearth's own dates differ.
            start = page[-1].at + timedelta(microseconds=page[0].at == page[-1].at)

    async def agent(self, name: str) -> Agent:
        with _failures():
            found = [one async for one in self._client.agents.list(name=name, limit=PAGE)]
            if _AGENT_ID.fullmatch(name):
                with suppress(NotFoundError):
                    found = [await self._client.agents.retrieve(name)]
        if not found:
            raise Missing(f"Letta has no agent {name}.", "Give its id or its exact name.")
        if len(found) > 1:
            ids = ", ".join(one.id for one in found)
            raise HearthError(f"More than one agent is called {name}.", f"Give one of these ids: {ids}.")
        return Agent(found[0].id, found[0].name)

    async def memory_of(self, agent: Agent) -> AsyncIterator[Item]:
        """Its blocks, each tagged with its label, and then its passages."""
        with _failures():
            async for block in self._client.agents.blocks.list(agent.id, limit=PAGE):
                yield Item(block.id, block.value, [block.label or ""], _mark(block.metadata), datetime.now(UTC))
            page: Any = []
            while page := await self._page_of(agent, page[-1]["id"] if page else None):
                for passage in page:
                    yield _passage(passage)

    async def _page_of(self, agent: Agent, after: str | None) -> Any:
        passages = self._client.agents.passages.with_raw_response
        return await (await passages.list(agent.id, after=after or omit, ascending=True, limit=PAGE)).json()


def _passage(fields: Any) -> Item:
    at = datetime.fromisoformat(fields["created_at"]) if fields.get("created_at") else datetime.now(UTC)
    tags, mark = fields.get("tags") or [], _mark(fields.get("metadata"))
    return Item(fields["id"], fields["text"], tags, mark, at.replace(tzinfo=at.tzinfo or UTC))


def _mark(metadata: dict[str, object] | None) -> str | None:
    return str(metadata[MARK]) if metadata and MARK in metadata else None


@contextmanager
def _failures() -> Iterator[None]:
    """Letta's own words are left out: they may quote what was sent."""
    try:
        yield
    except APIConnectionError as error:
        raise Unavailable("Letta does not answer.", "Check HEARTH_LETTA_URL, and that it is running.") from error
    except APIStatusError as error:
        if error.status_code in (401, 403):
            raise HearthError("Letta refuses hearth's token.", "Check HEARTH_LETTA_TOKEN.") from error
        raise Unavailable(
            f"Letta answered {error.request.method} {error.request.url.path} with status {error.status_code}.",
            "Its log says why; `hearth doctor` checks the settings.",
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Unavailable("The answer is not one that Letta gives.", "Check HEARTH_LETTA_URL.") from error
