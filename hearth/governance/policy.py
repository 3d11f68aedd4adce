"""Checks actions against the model, and is the only maker of a Scope."""

from collections.abc import Iterable, Sequence
from dataclasses import InitVar, dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

from sqlalchemy import text

from hearth.errors import HearthError
from hearth.governance import tuples
from hearth.governance.audit import is_operator
from hearth.governance.fga import language
from hearth.governance.fga.evaluator import Evaluator, Fact, Verdict, denial, links_in
from hearth.governance.reasons import reason_for
from hearth.settings import Settings, read_text
from hearth.storage.database import Database

if TYPE_CHECKING:
    from hearth.governance.fga.server import Server

READERS = ("reader", "reader_while_public")
# All that a check could depend on, in one round trip: what is said of the askers, on each object that links lead to.
RELEVANT = text("""
    WITH RECURSIVE links (subject, relation, object) AS (
        SELECT unnest(CAST(:objects AS text[])), CAST(NULL AS text), CAST(NULL AS text)
        UNION
        SELECT t.* FROM links, LATERAL (
            SELECT subject, relation, object FROM tuples
            WHERE object = split_part(links.subject, '#', 1) AND relation = ANY(:links) OFFSET 0) t
    )
    SELECT * FROM links WHERE object IS NOT NULL
    UNION ALL
    SELECT t.* FROM links, LATERAL (
        SELECT subject, relation, object FROM tuples
        WHERE object = split_part(links.subject, '#', 1) AND subject = ANY(:subjects) OFFSET 0) t
""")
_POLICY_ONLY = object()


@dataclass(frozen=True, slots=True)
class Scope:
    """The right to write one channel's memory, and to read that of each channel in `readable`."""

    channel_id: int
    workspace_id: int
    readable: tuple[int, ...]
    maker: InitVar[object]

    def __post_init__(self, maker: object) -> None:
        if maker is not _POLICY_ONLY:
            raise TypeError("Only hearth.governance.policy makes a Scope.")

    @property
    def channel(self) -> str:
        return f"channel:{self.channel_id}"

    @property
    def memory(self) -> str:
        return f"memory:{self.channel_id}"

    @property
    def workspace(self) -> str:
        return f"workspace:{self.workspace_id}"


def within_channel(channel_id: int, workspace_id: int) -> Scope:
    """Whatever happens in a channel may use that channel's memory. Only a Policy widens this."""
    return Scope(channel_id, workspace_id, (channel_id,), _POLICY_ONLY)


# Pays for an operator's test of a model, which belongs to no channel.
NOWHERE = within_channel(0, 0)


def together(first: Scope, *others: Scope) -> Scope:
    """For reading all that these read."""
    return _reading(first, (key for scope in others for key in scope.readable))


def load_model(settings: Settings) -> language.Model:
    shipped = language.parse(files("hearth_config").joinpath("model.fga").read_text())
    if settings.policy_model is None:
        return shipped
    model = language.parse(read_text(settings.policy_model))
    for kind, relations in shipped.items():
        if lacking := [name for name in relations if name not in model.get(kind, {})]:
            raise language.Unsupported(f"it lacks {kind}#{lacking[0]}, which hearth relies on")
    return model


class Policy:
    """Nothing is cached, so a revocation holds from the next check on, in every process."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.database = database
        self.model = load_model(settings)
        self._links = links_in(self.model)
        self._server: Server | None = None
        if settings.openfga_url:
            from hearth.governance.fga import server  # the SDK takes half a second to import

            self._server = server.Server(database, self.model, settings)

    async def close(self) -> None:
        if self._server:
            await self._server.close()

    async def check(self, questions: Sequence[Fact], given: Sequence[Fact] = ()) -> list[Verdict]:
        """`given` holds for these checks alone. A server must agree too; if it cannot be asked, this raises."""
        if not questions:
            return []
        subjects = {name for one in questions for name in (one.subject, f"{one.subject.partition(':')[0]}:*")}
        objects = {one.object for one in questions} | {one.subject for one in given if one.relation in self._links}
        rows = await self.database.run(RELEVANT, objects=list(objects), links=self._links, subjects=list(subjects))
        evaluator = Evaluator(self.model, [*given, *(Fact(*row) for row in rows)])
        verdicts = [evaluator.check(question) for question in questions]
        if self._server is None:
            return verdicts
        return [
            ours if agreed or not ours else denial(ours.question, "the OpenFGA server allows it")
            for ours, agreed in zip(verdicts, await self._server.check(questions, given), strict=True)
        ]

    async def with_grants(self, scope: Scope) -> Scope:
        """Also what is shared with the channel. A grant does not pass on the source's own grants."""
        offered = {fact.object for fact in await tuples.of(self.database, scope.channel, *READERS)}
        return await self._widened(scope, [Fact(scope.channel, "shared_with", memory) for memory in offered])

    async def with_channels_of(self, scope: Scope, person_id: str, channel_ids: Iterable[int]) -> Scope:
        """Also those of these channels that the person may read. For their direct message alone."""
        if is_operator(person_id):
            return _reading(scope, channel_ids)
        who = tuples.person(person_id)
        return await self._widened(scope, [Fact(who, "can_read", f"memory:{one}") for one in channel_ids])

    async def _widened(self, scope: Scope, questions: list[Fact]) -> Scope:
        return _reading(scope, (int(tuples.id_in(one.question.object)) for one in await self.check(questions) if one))


def _reading(scope: Scope, more: Iterable[int]) -> Scope:
    readable = tuple(dict.fromkeys([*scope.readable, *sorted(more)]))
    return Scope(scope.channel_id, scope.workspace_id, readable, _POLICY_ONLY)


class Denied(HearthError):
    def __init__(self, verdict: Verdict) -> None:
        super().__init__(reason_for(verdict))
        self.verdict = verdict
