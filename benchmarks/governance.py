"""Times policy checks in a large workspace, and the verification of a long audit log.

python -m benchmarks.governance [--people N] [--channels N] [--rows N]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import uvloop

from benchmarks.figures import percentiles
from hearth.events import Channel, Role
from hearth.governance import chain, tuples
from hearth.governance.access import Access
from hearth.governance.audit import SIGNED
from hearth.governance.bundle import open_governance
from hearth.governance.fga.evaluator import Fact
from hearth.memory.directory import Directory
from hearth.settings import Settings
from hearth.storage.database import open_database

MEMBERS = 200  # of each channel


async def checks(governance, people, channels):
    database, chance, directory = governance.database, random.Random(0), Directory(governance.database)
    kinds = ["public", "private"]
    scopes = [
        await directory.scope(Channel("slack", "T", f"C{n}", f"c{n}", kinds[n % 2], True)) for n in range(channels)
    ]
    roles = {f"U{n}": chance.choices(list(Role), [1, 10, 900, 89])[0] for n in range(people)}
    await tuples.set_roles(database, scopes[0].workspace_id, roles)
    for scope in scopes:
        members = chance.sample(list(roles), min(MEMBERS, people))
        await tuples.add(database, [Fact(tuples.person(one), "member", scope.channel) for one in members])
    for relation in ("can_ask", "can_use_tools", "can_share", "can_read"):
        times = []
        for _ in range(3000):
            scope = chance.choice(scopes)
            access, began = Access(governance.policy, scope, f"U{chance.randrange(people)}"), time.perf_counter()
            await access.may(relation, scope.memory if relation == "can_read" else None)
            times.append((time.perf_counter() - began) * 1000)
        print(json.dumps({"check": relation, **percentiles(times, digits=2)}), flush=True)


async def fill_audit(governance, count):
    """Rows the size of a reply's, signed as hearth signs them and copied in."""
    key = governance.audit.key
    shown = [f"17{number:08d}.000100" for number in range(25)]
    detail = {"outcome": "answered", "model": "openai/gpt", "calls": 1, "tokens": 1500, "cost": 0.004, "shown": shown}

    def rows():
        for number in range(count):
            at, message = datetime.now(UTC), f"17{number:08d}.000200"
            fields = ["reply", "slack", "T", f"C{number % 1000}", message, f"U{number % 997}", message, "allowed"]
            fields.append(json.dumps(detail))
            yield at, *fields, key.id, key.sign_row(at, fields)

    async with governance.database.transaction() as transaction:
        await transaction.connection.copy_records_to_table(
            "audit", records=rows(), columns=[*SIGNED.split(", "), "key_id", "signature"]
        )
    began = time.perf_counter()
    await chain.extend(governance.database, governance.audit)
    print(json.dumps({"linked_a_second": round(count / (time.perf_counter() - began))}), flush=True)


def time_command(home, *arguments):
    began = time.perf_counter()
    command = [Path(sys.executable).with_name("hearth"), *arguments]
    subprocess.run(command, env={**os.environ, "HEARTH_HOME": home}, stdout=subprocess.DEVNULL, check=True)
    print(json.dumps({"command": " ".join(arguments), "seconds": round(time.perf_counter() - began, 1)}), flush=True)


async def main(options, home):
    settings = Settings(home=home)
    async with open_database(settings) as database, open_governance(database, settings) as governance:
        await checks(governance, options.people, options.channels)
        await fill_audit(governance, options.rows)
        for command in (
            "audit verify",
            "audit export",
            "audit list",
            "audit list --channel C7",
            "audit list --action tool",
        ):
            time_command(home, *command.split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    parser.add_argument("--channels", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(main(parser.parse_args(), folder))
