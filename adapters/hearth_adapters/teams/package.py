"""The app's zip: a manifest and two icons."""

import io
import json
import re
import zipfile
from importlib.metadata import version

from PIL import Image, ImageDraw

from hearth.errors import HearthError
from hearth_adapters.teams.settings import guid

# A team's owner, or a chat's member, grants these for that team or chat alone, on adding the app.
CONSENTS = ("ChannelMessage.Read.Group", "TeamSettings.Read.Group", "ChatMessage.Read.Chat")
EMBER = "#c2410c"
FLAME = [(0.52, 0.08), (0.8, 0.5), (0.78, 0.74), (0.5, 0.92), (0.22, 0.74), (0.22, 0.46), (0.38, 0.54), (0.38, 0.28)]
ABOUT = "Mention hearth and it answers from the channel's own messages. It reads and keeps what is said where it is."


def build(app_id: str, website: str) -> bytes:
    try:
        app_id = guid(app_id)
    except ValueError as error:
        raise HearthError(f"That is not an app's id: {error}.") from None
    if not re.fullmatch(r"https://[^\s/]+\S*", website):
        raise HearthError("Teams takes only a website such as https://wiki.example.com/hearth.")
    manifest = {
        "$schema": "https://developer.microsoft.com/json-schemas/teams/v1.19/MicrosoftTeams.schema.json",
        "manifestVersion": "1.19",
        "version": f"1.{version('hearth').partition('.')[2]}",  # Teams refuses one that starts with 0
        "id": app_id,
        "name": {"short": "hearth"},
        "description": {"short": "An AI teammate that remembers the channel", "full": ABOUT},
        "developer": {"name": "hearth", "websiteUrl": website, "privacyUrl": website, "termsOfUseUrl": website},
        "icons": {"color": "color.png", "outline": "outline.png"},
        "accentColor": EMBER,
        "bots": [{"botId": app_id, "scopes": ["team", "groupChat", "personal"], "supportsFiles": True}],
        "webApplicationInfo": {"id": app_id, "resource": f"api://{app_id}"},
        "authorization": {
            "permissions": {"resourceSpecific": [{"name": name, "type": "Application"} for name in CONSENTS]}
        },
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest, indent=2))
        archive.writestr("color.png", _icon(192, EMBER, margin=36))
        archive.writestr("outline.png", _icon(32, "#ffffff00", margin=0))
    return packed.getvalue()


def _icon(side: int, background: str, margin: int) -> bytes:
    image, inner = Image.new("RGBA", (side, side), background), side - 2 * margin
    ImageDraw.Draw(image).polygon([(margin + x * inner, margin + y * inner) for x, y in FLAME], "white")
    image.save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()
