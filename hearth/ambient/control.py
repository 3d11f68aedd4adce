"""A channel's ambient settings, and how it stands against them."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime

from sqlalchemy import text

from hearth.ambient.rules import Rules
from hearth.governance import limits
from hearth.governance.limits import Standing
from hearth.governance.meter import LEAST_REQUEST
from hearth.governance.policy import Scope
from hearth.storage.database import Queries

FOREVER = datetime(9000, 1, 1, tzinfo=UTC)
NAMES = [field.name for field in fields(Rules)]
COLUMNS = ", ".join(NAMES)

GET = text(f"SELECT {COLUMNS} FROM ambient_channels WHERE channel_id = :channel")
LOCK = text(f"{GET.text} FOR NO KEY UPDATE")
MAKE = text("""
    INSERT INTO ambient_channels AS a (channel_id, zone) VALUES (:channel, :zone)
    ON CONFLICT (channel_id) DO UPDATE SET zone = :zone WHERE a.mode = 'off' AND a.zone = 'UTC' AND a.quiet_from IS NULL
""")
SET = {name: text(f"UPDATE ambient_channels SET {name} = :value WHERE channel_id = :channel") for name in NAMES}
# A short mute does not cut a longer one short.
MUTE = text("""
    UPDATE ambient_channels SET mute_changed_at = :at,
        muted_until = CASE WHEN CAST(:until AS timestamptz) IS NOT NULL THEN greatest(muted_until, :until) END
    WHERE channel_id = :channel AND coalesce(mute_changed_at < :at, true) RETURNING 1
""")
SPOKE_AT = text("""
    SELECT spoke_at FROM ambient_drafts WHERE channel_id = :channel AND mode = :mode AND id <> :besides
      AND spoke_at > now() - greatest(CAST(:cooldown AS interval), interval '26 hours')
""")
OPT_OUT = text("UPDATE people SET opted_out = :out WHERE external_id = :person")
OPTED_OUT = text("SELECT external_id FROM people WHERE opted_out")


@dataclass(frozen=True)
class Situation:
    rules: Rules
    spoke_at: list[datetime]
    limits: list[Standing]

    @property
    def own_limits(self) -> list[Standing]:
        """Ambient mode's, and not the channel's or the workspace's."""
        return [limit for limit in self.limits if limit.account.startswith("ambient:")]

    def obstacle(self, *, to_spend: bool) -> str | None:
        """A draft that is paid for needs no more room in the budget, but must not be past it."""
        has_budget = all(
            limit.amount > 0 and limit.amount - limit.spent >= (LEAST_REQUEST * to_spend * (limit.unit == "tokens"))
            for limit in self.limits
        )
        return self.rules.obstacle(datetime.now(UTC), self.spoke_at, has_budget=has_budget)


def account(scope: Scope) -> str:
    return f"ambient:{scope.channel_id}"


async def rules_of(queries: Queries, scope: Scope, *, locked: bool = False) -> Rules:
    return next((Rules(*row) for row in await queries.run(LOCK if locked else GET, channel=scope.channel_id)), Rules())


async def situation(
    queries: Queries, scope: Scope, daily_tokens: int, *, locked: bool = False, besides: int = 0
) -> Situation:
    """With the lock, it stays so until the transaction ends. The draft `besides` does not count against itself."""
    rules = await rules_of(queries, scope, locked=locked)
    spoken = await queries.run(
        SPOKE_AT, channel=scope.channel_id, mode=rules.mode, cooldown=rules.cooldown, besides=besides
    )
    standing = await limits.standing(queries, [scope.workspace, scope.channel, account(scope)], daily_tokens)
    return Situation(rules, [row.spoke_at for row in spoken], standing)


async def change(transaction: Queries, scope: Scope, changes: dict[str, object], zone: str | None = None) -> None:
    """`zone` is for a channel that is off, and has none yet."""
    await transaction.run(MAKE, channel=scope.channel_id, zone=zone or "UTC")
    for name, value in changes.items():
        await transaction.run(SET[name], channel=scope.channel_id, value=value)


async def mute(transaction: Queries, scope: Scope, at: datetime, until: datetime | None) -> bool:
    """With no end it unmutes. False if something said later has already had its way."""
    await change(transaction, scope, {})
    return bool(await transaction.run(MUTE, channel=scope.channel_id, at=at, until=until))


async def opt_out(queries: Queries, person_id: str, *, out: bool) -> None:
    await queries.run(OPT_OUT, person=person_id, out=out)


async def opted_out(queries: Queries) -> set[str]:
    return {row.external_id for row in await queries.run(OPTED_OUT)}
