"""A real OpenFGA server, kept in step with the tuples in Postgres.

A trigger notes each change in the transaction that makes it, and every check first sends what is noted. So a crash
loses nothing, and a revocation has reached the server before the next check does.
"""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp
import openfga_sdk as sdk
import structlog
from openfga_sdk.client import models
from openfga_sdk.configuration import RetryParams
from openfga_sdk.credentials import CredentialConfiguration, Credentials
from openfga_sdk.exceptions import ApiException, OpenApiException
from sqlalchemy import text

from hearth.errors import PolicyUnreachable
from hearth.governance.fga.evaluator import Fact, fits
from hearth.governance.fga.language import Model, as_json
from hearth.settings import Settings
from hearth.storage.database import Database, Queries

log = structlog.get_logger()

PATIENCE = 3  # seconds for one request
MOST_A_WRITE = 100  # the server's default limit, and its largest page
LATEST = {"consistency": "HIGHER_CONSISTENCY"}  # past the server's caches

ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('hearth'), hashtext('openfga'))")
ENROL = text("INSERT INTO openfga (url) VALUES (:url) ON CONFLICT DO NOTHING")
ENROLMENT = text("SELECT store_id, model_id, model_digest FROM openfga WHERE url = :url")
SAVE = text("UPDATE openfga SET (store_id, model_id, model_digest) = (:store, :model, :digest) WHERE url = :url")
TUPLES = text("SELECT subject, relation, object FROM tuples")
ANY_CHANGE = text("SELECT 1 FROM tuple_changes LIMIT 1")
TAKE_CHANGES = text("""
    WITH taken AS (DELETE FROM tuple_changes RETURNING subject, relation, object)
    SELECT DISTINCT c.*, t.object IS NOT NULL FROM taken c LEFT JOIN tuples t USING (subject, relation, object)
""")


class Server:
    def __init__(self, database: Database, model: Model, settings: Settings) -> None:
        self._database, self._model, self._url = database, model, settings.openfga_url
        self._given_store = settings.openfga_store
        token = settings.openfga_token and CredentialConfiguration(api_token=settings.openfga_token.get_secret_value())
        configuration: Any = sdk.ClientConfiguration(
            api_url=self._url,
            credentials=token and Credentials("api_token", token),
            retry_params=RetryParams(max_retry=0),
            timeout_millisec=PATIENCE * 1000,
        )
        self._client: Any = sdk.OpenFgaClient(configuration)
        self._in_step = False
        self._failures = 0
        self._one_at_a_time = asyncio.Lock()

    async def close(self) -> None:
        await self._client.close()

    async def check(self, questions: Sequence[Fact], given: Sequence[Fact]) -> list[bool]:
        context = [models.ClientTuple(*fact) for fact in given if fits(self._model, fact)] or None
        items = [models.ClientBatchCheckItem(*one, str(number), context) for number, one in enumerate(questions)]
        with self._asking():
            await self._catch_up()
            response = await self._client.batch_check(models.ClientBatchCheckRequest(items), dict(LATEST))
        allowed = {result.correlation_id for result in response.result if result.allowed and not result.error}
        return [str(number) in allowed for number in range(len(questions))]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (OpenApiException, aiohttp.ClientError, OSError, ValueError, AttributeError, TypeError) as error:
            # The last three are how the SDK takes a response that is not OpenFGA's.
            self._in_step = False
            self._failures += 1
            cause = f"status {error.status}" if isinstance(error, ApiException) else type(error).__name__
            log.warning("openfga.unreachable", cause=cause)
            raise PolicyUnreachable(
                f"The OpenFGA server did not answer ({cause}).", "Check HEARTH_OPENFGA_URL, its token and its store."
            ) from error

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Queries]:
        """One process at a time."""
        async with self._database.transaction() as transaction:
            await transaction.run(ONE_AT_A_TIME)
            yield transaction

    async def _catch_up(self) -> None:
        if self._in_step and not await self._database.run(ANY_CHANGE):
            return
        failures = self._failures
        async with self._one_at_a_time:
            if self._failures > failures:  # or a queue of checks would each wait out a silent server in turn
                raise ConnectionError
            await self._database.run(ENROL, url=self._url)  # changes are noted from here on
            async with self._turn() as transaction:
                if not self._in_step:
                    await self._set_up(transaction)
            async with self._turn() as transaction:
                changes = [(Fact(*row[:3]), row[3]) for row in await transaction.run(TAKE_CHANGES)]
                await self._send(changes if self._in_step else await self._differences(transaction))
            self._in_step = True

    async def _set_up(self, transaction: Queries) -> None:
        [[store, model_id, known_digest]] = await transaction.run(ENROLMENT, url=self._url)
        if self._given_store and store != self._given_store:
            store, known_digest = self._given_store, None
        self._client.set_store_id(store)
        if not (self._given_store or (store and await self._has_store())):
            store, known_digest = (await self._client.create_store(sdk.CreateStoreRequest(name="hearth"))).id, None
            self._client.set_store_id(store)
        model = as_json(self._model)
        digest = hashlib.sha256(json.dumps(model).encode()).hexdigest()
        if digest != known_digest:
            model_id = (await self._client.write_authorization_model(model)).authorization_model_id
        self._client.set_authorization_model_id(model_id)
        await transaction.run(SAVE, url=self._url, store=store, model=model_id, digest=digest)

    async def _has_store(self) -> bool:
        try:
            await self._client.get_store()
        except ApiException as error:
            if error.status != 404:
                raise
            return False
        return True

    async def _differences(self, transaction: Queries) -> list[tuple[Fact, bool]]:
        theirs, token = set[Fact](), None
        while token != "":
            page = await self._client.read(None, {**LATEST, "page_size": MOST_A_WRITE, "continuation_token": token})
            theirs |= {Fact(one.key.user, one.key.relation, one.key.object) for one in page.tuples}
            token = page.continuation_token or ""
        ours = {Fact(*row) for row in await transaction.run(TUPLES)}
        return [(fact, fact in ours) for fact in ours ^ theirs]

    async def _send(self, changes: list[tuple[Fact, bool]]) -> None:
        repeatable = models.ConflictOptions(
            models.ClientWriteRequestOnDuplicateWrites.IGNORE, models.ClientWriteRequestOnMissingDeletes.IGNORE
        )
        changes = [(fact, holds) for fact, holds in changes if not holds or fits(self._model, fact)]
        for start in range(0, len(changes), MOST_A_WRITE):
            batch = changes[start : start + MOST_A_WRITE]
            writes = [models.ClientTuple(*fact) for fact, holds in batch if holds]
            deletes = [models.ClientTuple(*fact) for fact, holds in batch if not holds]
            await self._client.write(models.ClientWriteRequest(writes, deletes), {"conflict": repeatable})
