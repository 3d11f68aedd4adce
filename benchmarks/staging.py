"""What the benchmarks that run a real `hearth serve` stand on."""

import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Commands


@asynccontextmanager
async def staged(fake=FakeSlack, keep=None):
    """A platform, a model and the command. Its folder is thrown away, unless `keep` names one."""
    with tempfile.TemporaryDirectory() as folder:
        commands = Commands(keep or Path(folder))
        async with fake() as platform, FakeModel() as model:
            try:
                yield platform, model, commands
            finally:
                await commands.stop()
