"""`hearth channel`."""

from hearth.actions import channels
from hearth.actions.caller import Operator
from hearth.cli.naming import room_called
from hearth.cli.session import as_operator
from hearth.cli.terminal import say, say_json
from hearth.memory.guidance import Aspect


def set_and_show(name: str, given: dict[Aspect, str | None], model: str | None, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        room = await room_called(operator, name)
        await channels.change(room, given, model)
        setup = await channels.setup_of(room)
        now = {"instructions": setup.instructions, "tone": setup.tone} | ({"model": setup.model} if setup.model else {})
        if as_json:
            say_json({"channel": room.channel.id, **now})
        else:
            say("\n".join(f"{aspect.capitalize()}: {value or 'none'}" for aspect, value in now.items()))

    as_operator(job)
