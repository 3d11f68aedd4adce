"""Sets up a routine from what a person said, asking about whatever is unclear."""

import json
from datetime import datetime
from functools import partial

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.chat.commands import confirming
from hearth.chat.markup import escape
from hearth.chat.tasks import starting
from hearth.chat.turn import Turn
from hearth.memory import recall
from hearth.memory.recall import Remembered
from hearth.settings import Settings
from hearth.storage.database import Database, Queries
from hearth.tasks import routines
from hearth.tasks.jobs import words_of
from hearth.timing.phrases import only_when
from hearth.timing.requests import Kind, request_in
from hearth.timing.rule import Rule
from hearth.timing.wish import Unclear, Wish
from hearth.timing.zones import zone_called, zone_in_words


class Scheduling:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    async def understand(self, turn: Turn) -> Answer | None:
        """None unless the message asks for a routine, or answers a question about one."""
        words = words_of(turn.duty.question)
        if turn.is_by_a_bot:
            return None
        if (reply := only_when(words)) is not None:
            return await self._amend(turn, reply)
        request = request_in(words)
        return await self.schedule(turn, turn.duty.question, request.kind, request.wish) if request else None

    async def schedule(self, turn: Turn, request: Remembered, kind: Kind, wish: Wish) -> Answer:
        duty = turn.duty
        if refusal := await starting.objection(turn, self._settings, kind):
            return refusal
        own_zone = await turn.roster.time_zone(duty.place.channel, request.author_id)
        said_at = duty.said_at  # so that one missed in an outage runs late
        try:
            rule = wish.rule(said_at, own_zone)
        except Unclear as unclear:
            so_far = json.dumps({"kind": kind, "wish": wish.model_dump(mode="json")})
            asking = confirming.ask(duty, "schedule", [request.key], so_far)
            return Answer(f"{unclear} Mention me with the answer.", "asked", effect=asking)
        answer = await self._add(turn, request, kind, rule, rule.next_after(said_at) or rule.start)
        if answer.effect and request.key != duty.question.key:
            turn.effects.append(confirming.settle(duty))
            if wish.zone and not own_zone:
                turn.effects.append(partial(turn.roster.set_time_zone, person_id=request.author_id, zone=wish.zone))
                turn.notes.append(f"_I will take your times as {zone_in_words(wish.zone)} from now on._")
        return answer

    async def _add(self, turn: Turn, request: Remembered, kind: Kind, rule: Rule, next_at: datetime) -> Answer:
        duty = turn.duty
        if (routine_id := await routines.next_id(self._database, duty.scope, request.author_id)) is None:
            return Answer(
                f"You have {routines.MOST_EACH} routines here, which is the most. Delete one first.", "refused"
            )
        # A reminder comes back to its thread. A task's result goes where people talk, which a new thread is not.
        thread = "" if kind == "task" and request.thread is None else duty.conversation
        keys = {"id": routine_id, "channel": duty.scope.channel_id, "request": request.key, "duty": duty.question.key}

        async def save(transaction: Queries) -> None:
            await transaction.run(
                routines.ADD, **keys, thread=thread, kind=kind, rule=rule.model_dump_json(), next_at=next_at
            )

        notes = [f"_Say `delete {routines.noun_for(kind, rule)} {routine_id}` to cancel it._"]
        said, detail = confirmation(kind, rule, next_at), {"routine": routine_id, "kind": kind}
        return Answer(said, "routine.add", Sources([request]), notes=notes, effect=save, detail=detail)

    async def _amend(self, turn: Turn, reply: Wish) -> Answer | None:
        pending = await confirming.pending(self._database, turn.duty)
        if pending is None or pending.command != "schedule" or not (pending.keys and pending.detail):
            return None
        requests = await recall.by_key(self._database, turn.duty.scope, pending.keys)
        if pending.expired or not requests:
            return Answer(
                "That request has lapsed. Ask again, in full.", "cancelled", effect=confirming.settle(turn.duty)
            )
        asked = json.loads(pending.detail)
        return await self.schedule(turn, requests[0], asked["kind"], Wish.model_validate(asked["wish"]).amended(reply))


def confirmation(kind: Kind, rule: Rule, next_at: datetime) -> str:
    doing = "remind you" if kind == "reminder" else "do that"
    if not rule.words:
        return f"I will {doing} on {rule.local(next_at)}."
    return f"I will {doing} {rule.words}. The next time is {rule.local(next_at)}."


def set_time_zone(turn: Turn, name: str) -> Answer:
    if turn.is_by_a_bot or (zone := zone_called(name)) is None:
        return Answer(f"I know no time zone {escape(name)}. Name it like `Europe/Berlin` or `New York`.", "refused")
    said = f"I will take your times as {zone_in_words(zone)}. Routines that you already have keep their zone."
    person_id = turn.access.person_id
    return Answer(said, "time_zone", effect=lambda queries: turn.roster.set_time_zone(queries, person_id, zone))
