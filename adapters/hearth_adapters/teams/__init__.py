"""Microsoft Teams, through microsoft-teams-apps."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hearth.errors import HearthError
from hearth.plugins import Platform, require_extra

if TYPE_CHECKING:
    from hearth.chat.adapter import Adapter

warnings.filterwarnings("ignore", module=r"microsoft_teams\.")  # on import, the SDK warns itself of its own previews

commands = typer.Typer(help="Set up Microsoft Teams.", no_args_is_help=True)


@commands.command()
def package(
    website: Annotated[str, typer.Option(help="An https page on how your team runs hearth. Teams shows it to people.")],
    app_id: Annotated[str | None, typer.Option(help="Needed only if TEAMS_APP_ID is not set.")] = None,
    output: Annotated[Path, typer.Option(help="Where to write it.")] = Path("hearth-teams.zip"),
) -> None:
    """Build the app's zip, to upload to Teams."""
    import os

    from hearth_adapters.teams.package import build

    if not (app_id := app_id or os.environ.get("TEAMS_APP_ID")):
        raise HearthError(
            "TEAMS_APP_ID is not set.", "Set it to the Microsoft App ID of your Azure Bot, or pass --app-id."
        )
    output.write_bytes(build(app_id, website))
    print(f"Wrote {output}. Upload it in the Teams admin center, or in Teams under Apps > Manage your apps.")


def _configured_adapter() -> Adapter | None:
    from hearth.settings import read
    from hearth_adapters.teams.settings import TeamsSettings

    settings = read(TeamsSettings)
    if not settings.app_id:
        return None
    require_extra("teams", "microsoft_teams")
    from hearth_adapters.teams.adapter import TeamsAdapter

    return TeamsAdapter(settings)


PLATFORM = Platform(
    "Make an Azure Bot, set TEAMS_APP_ID, TEAMS_APP_SECRET and TEAMS_TENANT_ID, then run `hearth teams package`.",
    commands,
    _configured_adapter,
)
