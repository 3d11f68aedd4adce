"""Inputs at and past their limits. Some are so large that work which grew faster than they do would never end."""

import json
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import pytest
from PIL import Image

from hearth.archive import open_archive
from hearth.chat import markup
from hearth.chat.commands import remembering
from hearth.chat.dialect import MARKDOWN, Dialect
from hearth.documents import worker
from hearth.errors import HearthError
from hearth.governance.constitution import load_constitution
from hearth.governance.fga import language
from hearth.governance.fga.evaluator import Evaluator, Fact
from hearth.settings import Settings
from hearth.transfer import backup
from hearth.transfer.reading import messages_in
from hearth.transfer.transcripts.claude import INJECTED
from hearth.transfer.transcripts.session import without_elements
from tests import samples
from tests.samples import message_file, slack_export, write
from tests.test_fga import HEAD


def read(path):
    problems = []
    return [message.text for _, message in messages_in(Path(path), problems.append)], problems


def test_json_that_only_opens_lists_is_refused():
    Path("deep.json").write_text("[" * 1_000_000)
    problems = []
    with open_archive(Path("deep.json"), problems.append) as archive:
        assert list(archive.records("deep.json", "item", str)) == []
    assert problems == ["deep.json, after record 0: the next is nested more than 200 deep."]


def test_a_long_paragraph_is_one_message_where_that_fits():
    assert markup.render(["word " * 80_000], MARKDOWN, str) == [("word " * 80_000).strip()]


@pytest.mark.parametrize("heading", ["|a" * 10 + "|", "| " * 9 + "|a|"])
def test_rows_past_the_most_cells_are_shown_as_text(monkeypatch, heading):
    monkeypatch.setattr(markup, "MOST_CELLS", 100)
    table = f"{heading}\n{'|-' * 10}|\n" + "row\n" * 15 + "\n"
    [message] = markup.render([table * 2], Dialect(4000), str)
    _, in_columns, as_text = message.split("```")
    assert (in_columns.count("row"), as_text.count("row")) == (9, 21)


def chained(length, depth=0):
    """Each relation uses the one before several times."""
    rules = [f"{'(' * depth}r{n}{f' and r{n})' * depth} and r{n}" for n in range(length - 1)]
    return HEAD + "\n".join(f"define r{n}: {rule}" for n, rule in enumerate(["[person]", *rules]))


def test_the_deepest_policy_model_is_evaluated():
    model = language.parse(chained(language.LONGEST_CHAIN, language.DEEPEST_PARENTHESES))
    question, fact = Fact("person:1", f"r{language.LONGEST_CHAIN - 1}", "doc:1"), Fact("person:1", "r0", "doc:1")
    assert Evaluator(model, []).check(question).missing == [str(fact)]
    assert Evaluator(model, [fact]).check(question).path == (fact,)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (chained(language.LONGEST_CHAIN + 1), "doc#r25 begins a chain of more than 25"),
        (chained(2, language.DEEPEST_PARENTHESES + 1), "line 8 has parentheses more than 8 deep"),
        (HEAD + "define a: " + "[" * 250_000, "line 7"),
        (HEAD + "".join(f"type t{n}\n" for n in range(99)), "more than 100 types"),
        (HEAD + "#" * 256_000, "more than 256,000 characters"),
    ],
    ids=range(5),
)
def test_a_policy_model_past_a_limit_is_refused(source, cause):
    with pytest.raises(HearthError, match=cause):
        language.parse(source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("#" * 500_001, "more than 500,000 characters"),
        ("principles:\n" + "- " * 5000, "nested too deeply"),
        (f"principles: [&a {{name: a, rule: b, phrases: [{'c,' * 1000}]}}{', *a' * 999}]", "more than 10,000 phrases"),
        (f"principles: [{{name: a, rule: b, patterns: ['{'(' * 5000}']}}]", "a pattern is not valid"),
        ('principles: [{name: a, rule: b, phrases: ["\\u200b"]}]', "only invisible characters"),
        ("principles: [{name: 2027-13-01}]", "not valid YAML"),
    ],
    ids=range(6),
)
def test_a_constitution_past_a_limit_is_refused(source, cause):
    with pytest.raises(HearthError, match=cause):
        load_constitution(Settings(constitution=write("own.yaml", source)))


@pytest.mark.parametrize(
    "patterns",
    [
        ["a{600000}"],
        ["(a{800}[)]){800,}"],
        ["(" * 18 + "a" + ")+" * 18],
        ["(?x)a{600 000}"],
        [r"(?f)[\w\d]{5000}"],
        ["a{1000}"] * 500,
    ],
    ids=range(6),
)
def test_patterns_that_would_compile_to_too_much_are_refused(patterns):
    """Each is only just too large, so that this fails rather than fills the memory."""
    source = json.dumps({"principles": [{"name": "a", "rule": "b", "patterns": patterns}]})
    with pytest.raises(HearthError, match="pass 500,000 characters in principle 1"):
        load_constitution(Settings(constitution=write("own.yaml", source)))


def test_repeats_that_cost_little_are_allowed():
    patterns = ["a{0,10000000}b", r"c\{10000000}", "[{10000000}]z", r"(\d{100}-){100}", "(ab)+" * 50]
    source = json.dumps({"principles": [{"name": "a", "rule": "b", "patterns": patterns}]})
    assert load_constitution(Settings(constitution=write("own.yaml", source))).tripped_by(["aab"])


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"ts": "2024" + " " * 500_000 + "x"}, "is not a time"),
        ({"name": "n" * 1001}, "at most 1,000 characters"),
        ({"tags": ["t" * 1001]}, "at most 1,000 characters"),
    ],
    ids=range(3),
)
def test_a_field_past_its_limit_costs_only_its_message(change, problem):
    texts, [reported] = read(write("m.jsonl", message_file(change, {"name": "n" * 1000, "text": "kept"})))
    assert texts == ["kept"]
    assert problem in reported


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("channels.json", {"id": "C2", "name": ["eng"]}),
        ("users.json", {"id": "U2", "name": "hearth", "is_bot": True, "profile": "none"}),
        ("eng/2020-09-13.json", {"user": 7, "ts": "1600000009.000100", "text": "a"}),
        ("eng/2020-09-13.json", {"username": 7, "ts": "1600000009.000100", "text": "a"}),
    ],
)
def test_a_field_of_the_wrong_kind_in_a_slack_export_is_reported(name, item):
    export = slack_export()
    export[name] = json.dumps([item, *json.loads(export[name])])
    texts, problems = read(write("export.zip", samples.zipped(export)))
    assert ("it is in Lisbon" in texts, len(problems)) == (True, 1)


def test_tags_that_are_never_closed_are_kept_however_many():
    unclosed = "".join(f"<ide_{number}>" for number in range(100_000))
    assert without_elements(INJECTED, f"{unclosed}<ide_a><ide_b>x</ide_b></ide_a>!") == f"{unclosed}!"


def test_a_kind_of_memory_is_named_only_in_ascii():
    assert [bool(remembering._CATEGORY.match(f"{word}: go")) for word in ("DECISION", "DECİSİON")] == [True, False]


@pytest.mark.parametrize(
    ("member", "packing", "cause"),
    [
        ("mcp.json", zipfile.ZIP_DEFLATED, "besides the database"),
        (backup.DATABASE, zipfile.ZIP_DEFLATED, "1000 times"),
        (backup.DATABASE, zipfile.ZIP_BZIP2, "other than deflate"),
    ],
)
async def test_a_backup_that_unpacks_to_too_much_is_refused(monkeypatch, member, packing, cause):
    monkeypatch.setattr(backup, "LARGEST_SETTINGS", 2**20)
    with zipfile.ZipFile("bomb.zip", "w", packing) as archive:
        for name, content in {backup.DATABASE: b"", member: bytes(2**24)}.items():
            archive.writestr(name, content)
    with pytest.raises(HearthError, match=cause):
        await backup.restore(Settings(), Path("bomb.zip"))


def understated(name, packing):
    """A zip whose member says that it has ten bytes."""
    with zipfile.ZipFile("lying.zip", "w", packing) as archive:
        archive.writestr(name, bytes(2**24))
        archive.getinfo(name).file_size, archive.getinfo(name).CRC = 10, zlib.crc32(bytes(10))
    return Path("lying.zip")


@pytest.mark.parametrize("packing", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD])
def test_a_zip_that_is_not_deflated_is_not_unpacked(packing):
    texts, problems = read(path := understated("m.jsonl", packing))
    assert (texts, "other than deflate" in problems[0]) == ([], True)
    assert "other than deflate" in worker.respond({"kind": "docx"}, path.read_bytes())["problem"]


def test_a_member_is_unpacked_no_further_than_its_stated_size():
    with open_archive(understated("notes.txt", zipfile.ZIP_DEFLATED), print) as archive:
        tracemalloc.start()
        content, (_, peak) = archive.read("notes.txt"), tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert (content, peak < 2**20) == (bytes(10), True)


async def test_a_backup_whose_packing_is_damaged_is_refused():
    with zipfile.ZipFile("backup.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(backup.DATABASE, "a dump")
    whole, start = Path("backup.zip").read_bytes(), zipfile.sizeFileHeader + len(backup.DATABASE)
    with pytest.raises(HearthError, match="is damaged"):
        await backup.restore(Settings(), write("backup.zip", whole[:start] + b"\xff" + whole[start + 1 :]))


def test_files_that_unpack_to_too_much_are_refused_in_little_memory():
    with (
        zipfile.ZipFile("bomb", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        member.writelines([bytes(2**20)] * (worker.LARGEST_UNPACKED // 2**20 + 1))
    Image.new("1", (14_000, 14_000)).save("bomb.png")
    contents = {"docx": Path("bomb").read_bytes(), "image": Path("bomb.png").read_bytes()}
    asked = b"".join(
        b'{"kind": "%s", "size": %d}\n%s' % (kind.encode(), len(one), one) for kind, one in contents.items()
    )
    capped = "from hearth.documents import worker; worker.MOST_MEMORY = 2**28; worker.main()"
    replies = subprocess.run([sys.executable, "-c", capped], input=asked, capture_output=True, check=True).stdout
    assert [json.loads(line)["problem"] for line in replies.splitlines()] == [
        "it unpacks to more than 500 MB",
        "it has too many pixels",
    ]
