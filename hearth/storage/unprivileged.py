"""Postgres refuses to run as root. These ways around that need no new account and open up no folder."""

import os
import shutil
import subprocess
from pathlib import Path

from hearth.errors import HearthError

NOBODY = 65534
# Each is a command prefix, with the real owner that the data folder needs under it.
WAYS = [
    (f"unshare --user --map-user={NOBODY} --map-group={NOBODY}", 0),
    # Containers often forbid user namespaces. The capability lets `nobody` through root's private folders.
    (
        f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --securebits=+no_setuid_fixup"
        " --inh-caps=+dac_override --ambient-caps=+dac_override",
        NOBODY,
    ),
]


def unprivileged(data: Path) -> list[str]:
    """The prefix for a command that must own `data` and not be root."""
    if os.geteuid() != 0:
        return []
    for way, owner in WAYS:
        name, *options = way.split()
        program = shutil.which(name)
        if program and subprocess.run([program, *options, "true"], capture_output=True).returncode == 0:
            if data.stat().st_uid != owner:
                for path in [*data.rglob("*"), data]:
                    os.lchown(path, owner, owner)
            return [program, *options]
    raise HearthError(
        "Postgres cannot run as root, and neither `unshare` nor `setpriv` works here to run it as another user.",
        "Run hearth as an ordinary user, or set HEARTH_DATABASE_URL to use your own Postgres.",
    )
