"""The process that opens other people's files. A parser that hangs or swells takes only this with it.

For each request, a line of JSON and then the file's bytes, it writes one line of JSON.
"""

import base64
import io
import json
import os
import resource
import sys
import zipfile
from contextlib import suppress
from functools import cache
from typing import Any

from hearth.archive import ODDLY_PACKED, is_plainly_packed
from hearth.documents.kinds import LONGEST_DOCUMENT, Unreadable

MOST_MEMORY = 4 * 2**30
LARGEST_UNPACKED = 500 * 2**20  # bytes; an Office file is a zip
LONGEST_SIDE = 1280  # pixels, of an image as a model gets it
LONGEST_RECORDING = 2 * 3600  # seconds
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # how Office wraps a file that has a password


def read_pdf(content: bytes) -> str:
    """MarkItDown's own PDF reader loses the spaces of typeset text, and takes paragraphs for tables."""
    import pypdfium2

    try:
        pages = [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(content)]
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Unreadable("it is protected by a password") from None
        raise
    return "\n\n".join(pages).replace("\x02", "").replace("\ufffe", "")  # its marks for a hyphen at a line's end


def convert(kind: str, content: bytes) -> str:
    if kind == "pdf":
        return read_pdf(content)
    if content.startswith(OLE_SIGNATURE):
        raise Unreadable("it is protected by a password, or in an old Office format")
    members = [] if kind == "html" else zipfile.ZipFile(io.BytesIO(content)).infolist()
    if not all(map(is_plainly_packed, members)):
        raise Unreadable(f"it {ODDLY_PACKED}")
    if sum(one.file_size for one in members) > LARGEST_UNPACKED:
        raise Unreadable(f"it unpacks to more than {LARGEST_UNPACKED // 2**20} MB")
    from markitdown import StreamInfo, converters

    # One converter, by name: left to choose, MarkItDown also opens archives and sends audio to a web service.
    converter = getattr(converters, f"{kind.title()}Converter")()
    return str(converter.convert(io.BytesIO(content), StreamInfo(extension=f".{kind}")).markdown)


def shrink(content: bytes) -> str:
    from PIL import Image, ImageOps

    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    except Image.DecompressionBombError:
        raise Unreadable("it has too many pixels") from None
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    jpeg = io.BytesIO()
    Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB").save(jpeg, "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()


@cache
def speech_model(name: str, folder: str) -> Any:
    try:
        from faster_whisper import WhisperModel
    except ImportError:
        raise Unreadable("transcribing needs hearth's `voice` extra, which is not installed") from None
    for cached in (True, False):  # with a warm cache, it must not need the network
        try:
            return WhisperModel(name, "cpu", compute_type="int8", download_root=folder, local_files_only=cached)
        except Exception:
            continue
    raise Unreadable("the speech model in HEARTH_SPEECH_MODEL could not be fetched or loaded")


def transcribe(content: bytes, name: str, folder: str) -> str:
    model = speech_model(name, folder)
    segments, about = model.transcribe(io.BytesIO(content), vad_filter=True)
    if about.duration > LONGEST_RECORDING:
        raise Unreadable(f"it is longer than {LONGEST_RECORDING // 3600} hours")
    return " ".join(segment.text.strip() for segment in segments)


def respond(request: dict[str, Any], content: bytes) -> dict[str, str]:
    kind = request["kind"]
    try:
        if kind == "audio":
            text = transcribe(content, request["speech_model"], request["models"])
        else:
            text = shrink(content) if kind == "image" else convert(kind, content)
    except Unreadable as error:
        return {"problem": error.cause}
    except MemoryError:
        return {"problem": f"it needs more than {MOST_MEMORY // 2**30} GB of memory"}
    except Exception:  # its message may quote the file
        return {"problem": f"it is damaged, or not {kind} at all"}
    return {"text": text[: LONGEST_DOCUMENT + 1]}


def main() -> None:
    with suppress(ValueError):  # the operator has set a lower limit
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    os.nice(10)
    replies, sys.stdout = sys.stdout, sys.stderr  # a library's print must not pass for a reply
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        print(json.dumps(respond(request, sys.stdin.buffer.read(request["size"]))), file=replies, flush=True)


if __name__ == "__main__":
    main()
