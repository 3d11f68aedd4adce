"""Matrix, through matrix-nio."""

from typing import TYPE_CHECKING

from hearth.plugins import Platform, require_extra

if TYPE_CHECKING:
    from hearth.chat.adapter import Adapter


def _configured_adapter() -> Adapter | None:
    from hearth.settings import Settings, read
    from hearth_adapters.matrix.settings import MatrixSettings

    settings = read(MatrixSettings)
    if not settings.homeserver:
        return None
    require_extra("matrix", "nio")
    from hearth_adapters.matrix.adapter import MatrixAdapter

    return MatrixAdapter(settings, read(Settings).home / "matrix")


PLATFORM = Platform(
    "Make an account for hearth, then set MATRIX_HOMESERVER, MATRIX_USER, MATRIX_PASSWORD and MATRIX_ALLOWED.",
    None,
    _configured_adapter,
)
