"""Each turns an operation's arguments into a call of the core, and what comes back into its shape."""

from pydantic import BaseModel

from hearth.actions.caller import Caller
from hearth.actions.kit import Kit
from hearth_admin.api.desk import Desk
from hearth_admin.api.handlers import backlog, documents, memories, oversight, projects, sessions
from hearth_admin.api.operations import Operation

__all__ = ["backlog", "documents", "memories", "oversight", "perform", "projects", "sessions"]


async def perform(asked: Operation, caller: Caller, kit: Kit) -> BaseModel:
    return await Desk(caller, kit, asked).work()
