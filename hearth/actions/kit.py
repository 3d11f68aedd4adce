"""What actions need of the process that they run in, besides the database."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from hearth.chat.adapter import Adapter
from hearth.chat.conduct import Conduct
from hearth.documents.converter import Converter
from hearth.memory.embedder import Embedder
from hearth.memory.search import Search


@dataclass(frozen=True)
class Kit:
    search: Search
    embedder: Embedder
    converter: Converter
    conduct: Conduct
    adapters: Mapping[str, Adapter]  # of the platforms that it is connected to
    readiness: Callable[[], Awaitable[dict[str, bool]]]
