"""Lark and Feishu, through lark-oapi's long connection."""

from typing import TYPE_CHECKING

from hearth.plugins import Platform, require_extra

if TYPE_CHECKING:
    from hearth.chat.adapter import Adapter


def _configured_adapter() -> Adapter | None:
    from hearth.settings import read
    from hearth_adapters.lark.settings import LarkSettings

    settings = read(LarkSettings)
    if not settings.app_id:
        return None
    require_extra("lark", "lark_oapi")
    from hearth_adapters.lark.adapter import LarkAdapter

    return LarkAdapter(settings)


PLATFORM = Platform(
    "Make a custom app with a bot, then set LARK_APP_ID, LARK_APP_SECRET and LARK_DOMAIN (lark or feishu).",
    None,
    _configured_adapter,
)
