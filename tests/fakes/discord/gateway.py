"""Discord's gateway: sessions, heartbeats and resuming."""

from contextlib import suppress

from tests.fakes.discord.servers import TOKEN, Servers, user

MESSAGE_CONTENT_INTENT = 1 << 15


class Gateway(Servers):
    def __init__(self):
        super().__init__()
        self.has_content_intent = True
        self.sessions_left = 1000
        self.heartbeat = 41.25
        self._sessions = {}

    async def reconnect(self):
        """The session is resumed, and its last events come a second time."""
        for socket in self.live_sockets:
            await socket.send_json({"op": 7, "d": None})

    async def emit(self, kind, data):
        for events in self._sessions.values():
            events.append({"op": 0, "t": kind, "s": len(events) + 1, "d": data})
        for socket, event in [(socket, socket.events[-1]) for socket in self.live_sockets]:
            with suppress(ConnectionError):
                await socket.send_json(event)

    async def _socket(self, request):
        socket = await self.accept(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat * 1000}})
        try:
            async for frame in socket:
                match {} if socket.silent else frame.json():
                    case {"op": 1}:
                        await socket.send_json({"op": 11})
                    case {"op": 2, "d": identity}:
                        await self._identify(socket, identity)
                    case {"op": 6, "d": {"session_id": session, "seq": seen}}:
                        events = self._sessions[session]
                        events.append({"op": 0, "t": "RESUMED", "s": len(events) + 1, "d": {}})
                        repeats = [event for event in events[:seen] if event["t"] == "MESSAGE_CREATE"][-3:]
                        await self._attach(socket, events, repeats + events[seen:])
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def _identify(self, socket, identity):
        if identity["token"] != TOKEN:
            return await socket.close(code=4004)
        if identity["intents"] & MESSAGE_CONTENT_INTENT and not self.has_content_intent:
            return await socket.close(code=4014)
        self._intents = identity["intents"]
        assert identity["intents"] & MESSAGE_CONTENT_INTENT, "without this intent most messages would come empty"
        self.sessions_left -= 1
        ready = {"user": user("hearth"), "session_id": str(next(self._ids)), "resume_gateway_url": self._gateway_url}
        ready["guilds"] = [{"id": guild, "unavailable": True} for guild in self.members]
        opening = [("READY", ready), *(("GUILD_CREATE", self._guild(guild, whole=True)) for guild in self.members)]
        events = [{"op": 0, "t": kind, "s": number, "d": data} for number, (kind, data) in enumerate(opening, 1)]
        self._sessions[ready["session_id"]] = events
        return await self._attach(socket, events, list(events))

    async def _attach(self, socket, events, backlog):
        for event in backlog:
            await socket.send_json(event)
        socket.events = events
        self.sockets.append(socket)
        self.connections += 1

    @property
    def _gateway_url(self):
        return f"{self.url.replace('http', 'ws')}/gateway"
