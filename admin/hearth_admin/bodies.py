"""Reading a request's body, but never more of it than hearth takes."""

from starlette.requests import Request
from starlette.types import Message

from hearth.errors import HearthError

MOST_VALUES = 100_000  # a manifest may name 50,000 files, and a chat have 10,000 messages


class TooLarge(HearthError):
    pass


def limited(request: Request, largest: int) -> Request:
    """The same request, whose body ends in TooLarge past so many bytes, whether or not it declares its length."""
    refusal, size = f"A request here has up to {largest // 2**20:,} MB.", 0
    if (declared := request.headers.get("content-length", "")).isdecimal() and int(declared[:19]) > largest:
        raise TooLarge(refusal)

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > largest:
            raise TooLarge(refusal)
        return message

    return Request(request.scope, receive)


def check_json(body: bytes) -> None:
    """Before it is parsed: a value of two bytes can cost a kilobyte to validate, and all else waits meanwhile."""
    if b"\0" in body:  # Python would parse UTF-16, which the count below would misread
        raise HearthError("Send JSON, in UTF-8.")
    unescaped = body.replace(rb"\\", b"").replace(rb"\"", b"")
    outside_strings = b"".join(unescaped.split(b'"', 4 * MOST_VALUES)[::2])  # a key and its value have four quotes
    if sum(map(outside_strings.count, b",[{")) > MOST_VALUES:
        raise TooLarge(f"A request has up to {MOST_VALUES:,} JSON values.")
