"""One response of /sync: what hearth reads of it, and what nio is told.

nio needs each room's state, to share keys, and hearth takes membership and privacy from nio's rooms. But nio raises at
some malformed events, overlooks state that is redacted or fails its schema, ignores state keys, and takes whatever an
encrypted message claims to be for state. So it sees only real state, written anew, and no message or invitation.
"""

from dataclasses import dataclass

from hearth.chat.adapter import Json
from hearth_adapters.matrix.parser import field

ENVELOPE = ("type", "state_key", "sender", "event_id", "origin_server_ts")
ABOUT_KEYS = ("to_device", "device_lists", "device_one_time_keys_count")


@dataclass(frozen=True)
class RoomNews:
    state: list[Json]  # as it was before `timeline`
    timeline: list[Json]
    gap_until: str  # empty unless events before `timeline` were left out

    @property
    def state_changes(self) -> list[Json]:
        return [event for event in (*self.state, *self.timeline) if "state_key" in event]


@dataclass(frozen=True)
class Batch:
    token: str  # from which the next one goes on
    joined: dict[str, RoomNews]
    left: list[str]
    inviters: dict[str, str]  # by room
    keys: Json

    @property
    def may_bring_keys(self) -> bool:
        return bool(field(self.keys, list, "to_device", "events"))

    def for_nio(self) -> Json:
        rooms = {
            room_id: {"state": {"events": list(filter(None, map(_rewritten, news.state_changes)))}}
            for room_id, news in self.joined.items()
        }
        return {"next_batch": self.token, "rooms": {"join": rooms}, **self.keys}


def batch_of(body: Json, me: str) -> Batch:
    return Batch(
        field(body, str, "next_batch"),
        {room_id: _news(room) for room_id, room in field(body, dict, "rooms", "join").items()},
        list(field(body, dict, "rooms", "leave")),
        {room_id: _inviter(room, me) for room_id, room in field(body, dict, "rooms", "invite").items()},
        {key: body[key] for key in ABOUT_KEYS if key in body},
    )


def _news(room: Json) -> RoomNews:
    gap_until = field(room, str, "timeline", "prev_batch") if field(room, bool, "timeline", "limited") else ""
    return RoomNews(field(room, list, "state", "events"), field(room, list, "timeline", "events"), gap_until)


def _inviter(room: Json, me: str) -> str:
    """The inviting server writes this state as it likes. Ours adds the real invitation last."""
    mine = [one for one in field(room, list, "invite_state", "events") if field(one, str, "state_key") == me]
    return field(mine[-1], str, "sender") if mine else ""


def _rewritten(event: Json) -> Json | None:
    def said(key: str) -> str:
        return field(event, str, "content", key)

    content: Json
    match event["type"], event["state_key"]:
        case "m.room.member", _:
            content = {"membership": said("membership"), "displayname": said("displayname") or None}
        case "m.room.join_rules", "":
            content = {"join_rule": said("join_rule") if said("join_rule") in ("public", "invite") else "private"}
        case "m.room.history_visibility", "":
            is_open = said("history_visibility") == "world_readable"
            content = {"history_visibility": "world_readable" if is_open else "shared"}
        case "m.room.name", "":
            content = {"name": said("name")}
        case "m.room.canonical_alias", "":
            content = {"alias": said("alias") or None}
        case "m.room.encryption", "":
            content = {}
        case _:
            return None
    return {key: event[key] for key in ENVELOPE} | {"content": content}
