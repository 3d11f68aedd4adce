"""Small files that hold secrets or must survive a crash."""

import os
import tempfile
from pathlib import Path


def write_whole(path: Path, content: str, *, replace: bool = True) -> None:
    """The file appears whole or not at all, and only its owner may read it."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete_on_close=False) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        (os.replace if replace else os.link)(file.name, path)
