"""The one way to letta-client, which is an extra and is slow to import."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from hearth.errors import HearthError
from hearth.settings import Settings

if TYPE_CHECKING:
    from hearth.letta.server import Server


def server_for(settings: Settings) -> Server:
    if not settings.letta_url:
        raise HearthError("HEARTH_LETTA_URL is not set.", "Set it to a Letta server's address; see docs/letta.md.")
    if find_spec("letta_client") is None:
        raise HearthError(
            "HEARTH_LETTA_URL is set, but letta-client is not installed.",
            "Install hearth with its `letta` extra, or remove the setting.",
        )
    from hearth.letta.server import Server

    return Server(settings)
