"""What hearth makes of a file, and how large it may be."""

from pathlib import PurePath

from hearth.errors import HearthError

LARGEST_FILE = 50 * 2**20  # bytes
LONGEST_DOCUMENT = 5_000_000  # characters of text
CONVERTED = {".pdf": "pdf", ".docx": "docx", ".xlsx": "xlsx", ".pptx": "pptx", ".html": "html", ".htm": "html"}
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
AUDIO = (".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus", ".wav", ".flac")
NOT_READ = (".zip", ".gz", ".tar", ".7z", ".doc", ".xls", ".ppt", ".mp4", ".mov", ".mkv", ".exe", ".heic")
CANNOT_SEE = "the model cannot see images"


class Unreadable(HearthError):
    """Its cause continues "I could not read NAME: "."""


def check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise Unreadable(f"it is larger than {LARGEST_FILE // 2**20} MB")


def is_image(name: str) -> bool:
    return PurePath(name).suffix.lower() in IMAGES


def kind_of(name: str, media_type: str = "", size: int = 0) -> str:
    """text, image, audio, or the format to convert from. Raises Unreadable without the file having to be fetched."""
    suffix = PurePath(name).suffix.lower()
    check_size(size)
    if suffix in AUDIO or media_type.startswith("audio/"):
        return "audio"
    if suffix in NOT_READ or media_type.startswith("video/"):
        raise Unreadable(f"hearth does not read {suffix or 'video'} files")
    if is_image(name):
        return "image"
    return CONVERTED.get(suffix, "pdf" if media_type == "application/pdf" else "text")
