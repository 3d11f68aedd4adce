"""Random operations on a real database, from fixed seeds."""

import random
import subprocess
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from hearth.events import File
from hearth.governance import tuples
from hearth.governance.fga.evaluator import Fact
from hearth.memory import erasure, files, memories, recall, store, summary
from hearth.memory.directory import local_channel
from hearth.settings import Settings
from hearth.storage import programs
from hearth.transfer import exporter
from hearth.vocabulary import Relation

TOPICS = ["deploy", "invoice", "roadmap", "ERR_POOL_EXHAUSTED"]
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


async def everything_readable(memory, scope, name, chance):
    """Through each way that there is to read."""
    database, topic, ids = memory.database, chance.choice([*TOPICS, "exhaust"]), [f"id{n}" for n in range(12)]
    hits = await memory.search(scope, topic, explain=True)
    found = [entry for hit in hits for entry in (hit.entry, hit.answer, hit.superseded_by) if entry]
    found += await recall.talk(database, scope, LONG_AGO, None, 99)
    home = await recall.by_id(database, scope, ids) + await recall.talk(database, scope, LONG_AGO, "id1", 99)
    home += [one.entry for one in await memories.listed(database, scope)] + await summary.history(database, scope, None)
    home += await erasure.containing(database, scope, topic, None, 99)
    for question in home[:1]:
        around = await recall.surroundings(database, scope, question, chance.choice(ids))
        home += [*around.thread, *around.recent, *filter(None, [around.summary])]
        home += await files.passages(database, scope, question, File("f", "f", "", 0), 99)
    exported = [line["text"] async for line in exporter.lines_of(database, local_channel(name), scope) if line["text"]]
    return [entry.text for entry in found], [entry.text for entry in home] + exported


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
async def test_no_read_returns_anything_from_outside_its_scope(memory, seed):
    chance, names, grants, crossed = random.Random(seed), [f"room{n}" for n in range(4)], defaultdict(set), 0
    await memory.embedder.load()
    for step in range(150):
        name = chance.choice(names)
        scope, entry_id, other_id = await memory.scope(name), f"id{chance.randrange(12)}", f"id{chance.randrange(12)}"
        text = f"{name} says {chance.choice(TOPICS)} {chance.choice(['now', 'never', 'why?', 'again soon'])}"
        match chance.choice(["say"] * 4 + ["note", "link", "delete", "grant", "file", "summary"]):
            case "say":  # ids and threads collide across channels on purpose
                await memory.add(
                    memory.entry(
                        text, id=entry_id, thread=chance.choice([None, other_id]), edited_at=datetime.now(UTC)
                    ),
                    channel=name,
                )
            case "note":
                await memory.add(memory.entry(text, id=entry_id, kind="memory", title="decision"), channel=name)
            case "link":
                await memories.link(memory.database, scope, entry_id, Relation.SUPERSEDES, other_id)
            case "delete":
                await store.delete(memory.database, scope, [entry_id] * (step % 2))
            case "grant":
                grants[name] = set(chance.sample(names, chance.randrange(3)))
                sharing = [Fact(scope.channel, "reader", (await memory.scope(one)).memory) for one in grants[name]]
                await tuples.replace(
                    memory.database, await tuples.of(memory.database, scope.channel, "reader"), sharing
                )
            case "file":
                for holder in await recall.by_id(memory.database, scope, [entry_id]):
                    await memory.add(*files.passage_entries(holder, File("f", "f", "", 0), [text]), channel=name)
            case "summary":
                if talk := await summary.history(memory.database, scope, None):
                    await summary.save(memory.database, scope, text, talk, None)
        if step == 75:
            await memory.embed()

        reader = chance.choice(names)
        scope = await memory.governance.policy.with_grants(await memory.scope(reader))
        searched, at_home = await everything_readable(memory, scope, reader, chance)
        assert {text.split()[0] for text in searched} <= {reader, *grants[reader]}
        assert {text.split()[0] for text in at_home} <= {reader}
        crossed += any(not text.startswith(reader) for text in searched)
    assert crossed  # the grants were real


class Ledger:
    """What should still be in the database, worked out apart from it. Each entry has a word of its own."""

    def __init__(self):
        self.words, self.sources, self.erased = {}, {}, set()

    def erase(self, entry_id, keep=()):
        if entry_id in self.words:
            self.erased.add(self.words.pop(entry_id))
        for derived in [one for one, sources in self.sources.items() if entry_id in sources and one not in keep]:
            if self.sources.pop(derived, None):
                self.erase(derived, keep)


@pytest.mark.parametrize("seed", range(4))
async def test_erased_text_is_nowhere_in_a_dump_and_all_else_is(memory, database_url, seed):  # noqa: C901
    chance, ledger, said, old = random.Random(seed), Ledger(), {}, datetime.now(UTC) - timedelta(days=90)
    database, scope, barred, expired = memory.database, await memory.scope(), set(), False

    async def put(entry, word, sources=()):
        if await memory.add(entry):
            ledger.erase(entry.id)
            ledger.words[entry.id], ledger.sources[entry.id] = word, set(sources)

    for step in range(160):
        word, live = f"zq{step:03d}marzipan", await recall.by_id(database, scope, ledger.words)
        target, some = chance.choice(live or [None]), chance.sample(live, min(len(live), 2))
        keys, ids = tuple(one.key for one in some), [one.id for one in some]
        messages = [one for one in live if one.kind == "message" and not one.own]
        action = chance.choice(
            ["say"] * 6 + ["reply", "note", "file", "summary"] * 2 + ["edit", "delete", "forget", "again"]
        )
        if action == "say":
            entry = memory.entry(f"about {word}", chance.choice(["ann", "bob"]), old if step % 3 == 0 else None)
            await put(said.setdefault(entry.id, entry), word)
        elif action == "reply" and some:
            await put(memory.entry(word, "hearth", own=True, sources=keys), word, ids)
        elif action == "note" and some:
            await put(memory.entry("a note", "cy", kind="memory", title="note", tags=(word,), sources=keys), word, ids)
        elif action == "file" and messages:
            holder = chance.choice(messages)
            await put(
                files.passage_entries(holder, File(f"f{step}", f"{word}.txt", "", 0), [word])[0], word, [holder.id]
            )
        elif action == "summary" and messages and recall.SUMMARY_ID not in ledger.words:
            await summary.save(database, scope, word, messages[:3], None)
            ledger.words[recall.SUMMARY_ID], ledger.sources[recall.SUMMARY_ID] = word, {one.id for one in messages[:3]}
        elif action == "edit" and messages:
            was = said[chance.choice(messages).id]
            await put(memory.entry(word, was.author.id, was.sent_at, id=was.id, edited_at=datetime.now(UTC)), word)
        elif action == "delete" and target and target.kind == "message":
            await store.delete(database, scope, [target.id])
            ledger.erase(target.id)
        elif action == "forget" and target:
            await erasure.forget(database, scope, [target.key])
            ledger.erase(next(iter(ledger.sources[target.id])) if target.kind == "passage" else target.id)
        elif action == "again":  # a catch-up, or a second import
            await memory.add(*said.values())
        if step == 60:
            await memory.embed()
        if step == 100:
            await erasure.forget_person(database, (await erasure.find_person(database, "bob"))[0])
            barred = [one for one, entry in said.items() if entry.author.id == "bob"]
            for entry_id in barred:
                ledger.erase(entry_id)
        if step == 130:
            await erasure.set_retention(database, scope, timedelta(days=30))
            expired = await erasure.apply_retention(database, memory.governance.audit)
            notes = {one.id for one in await recall.by_id(database, scope, ledger.words) if one.kind == "memory"}
            for entry_id in [one for one, entry in said.items() if entry.sent_at == old]:
                ledger.erase(entry_id, keep=notes)

    pg_dump = await programs.postgres(Settings().cache) / "pg_dump"
    dump = subprocess.run([pg_dump, database_url], capture_output=True, text=True, check=True).stdout
    assert barred
    assert expired
    assert [word for word in ledger.erased if word in dump] == []
    assert [word for word in ledger.words.values() if word not in dump] == []
