"""Reads a ChatGPT export into one local channel, each conversation a thread."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from hearth.archive import Archive
from hearth.events import Message, Person
from hearth.memory.directory import local_channel
from hearth.transfer.names import starting_with

CHANNEL = local_channel("chatgpt")
SPEAKERS = {"user": Person("chatgpt:user", "you"), "assistant": Person("chatgpt:assistant", "ChatGPT", is_bot=True)}
CONVERSATIONS = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")
# Its citation markers are fenced by private-use characters.
MARKERS = re.compile("\ue200[^\ue201]{0,500}\ue201")


def read_export(archive: Archive) -> Iterator[Message] | None:
    lone = archive.names if len(archive.names) == 1 else []
    names = [n for n in lone or filter(CONVERSATIONS.fullmatch, archive.names) if _is_conversations(archive.start(n))]
    if not names:
        return None
    # Beside the conversations, an export holds the same again as a page, the account's details and its images.
    pages = {f"{name.rpartition('conversations')[0]}chat.html" for name in names}.intersection(archive.names)
    archive.claimed.update(names, *(starting_with(page.removesuffix("chat.html"), archive.names) for page in pages))
    return (message for name in names for thread in archive.records(name, "item", _thread) for message in thread)


def _is_conversations(start: bytes) -> bool:
    return start.lstrip().startswith(b"[") and b'"mapping"' in start


def _thread(conversation: dict[str, Any]) -> list[Message]:
    """Edits and retries make a tree. The branch that was last on screen is the conversation."""
    nodes, branch = conversation["mapping"], list[dict[str, Any]]()
    node_id = conversation.get("current_node") or next(reversed(nodes), None)
    while node := nodes.pop(node_id, None):
        branch.append(node.get("message") or {})
        node_id = node.get("parent")
    messages: list[Message] = []
    for turn in reversed(branch):
        speaker = SPEAKERS.get((turn.get("author") or {}).get("role", ""))
        parts = [
            part if isinstance(part, str) else part.get("text")
            for part in (turn.get("content") or {}).get("parts") or []
        ]
        text = MARKERS.sub("", "\n".join(filter(None, parts))).strip()
        hidden = (turn.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        if speaker and text and not hidden and turn.get("recipient", "all") == "all":
            sent_at = datetime.fromtimestamp(turn.get("create_time") or conversation["create_time"], UTC)
            if not messages and conversation.get("title"):
                text = f"{conversation['title']}\n{text}"
            messages.append(
                Message(CHANNEL, str(turn["id"]), speaker, text, sent_at, messages[0].id if messages else None)
            )
    return messages
