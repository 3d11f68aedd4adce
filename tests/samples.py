"""Small real files, made on the spot."""

import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pptx
from PIL import Image

from tests.fakes.slack import TEAM, user_id

DOCX_PARTS = {
    "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>',
    "word/document.xml": '<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
    "<w:body><w:p><w:r><w:t>{}</w:t></w:r></w:p></w:body></w:document>",
}
LINE = {"channel": "eng", "id": "1", "user": "ann", "ts": "2024-03-01T09:30:00+00:00", "text": "hello"}


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return saved(write)


def pdf(text, encrypted=False):
    stream = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R"
        " /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>",
    ]
    body, offsets = "%PDF-1.4\n", []
    for number, content in enumerate(objects, 1):
        offsets.append(len(body))
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = "xref\n0 7\n0000000000 65535 f \n" + "".join(f"{offset:010d} 00000 n \n" for offset in offsets)
    lock = "/Encrypt 6 0 R /ID [<00> <00>]" * encrypted
    return f"{body}{table}trailer\n<< /Size 7 /Root 1 0 R {lock} >>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def docx(text):
    return zipped({name: part.replace("{}", text) for name, part in DOCX_PARTS.items()})


def xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return saved(book.save)


def slides(title):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = title
    return saved(deck.save)


def png():
    return saved(lambda buffer: Image.new("RGB", (3000, 2000), "teal").save(buffer, "PNG"))


def write(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def message_file(*changes):
    return "".join(json.dumps({**LINE, "id": str(number), **change}) + "\n" for number, change in enumerate(changes, 1))


def slack_export(channel="C0ENG", **more):
    users = [
        {"id": user_id(name), "name": name, "team_id": TEAM, "is_bot": name == "hearth"} for name in ("alice", "hearth")
    ]
    day = [
        {"subtype": "channel_join", "user": "U0ALICE", "ts": "1600000000.000100", "text": "<@U0ALICE> has joined"},
        {
            "user": "U0ALICE",
            "ts": "1600000001.000100",
            "thread_ts": "1600000001.000100",
            "text": "<@U0HEARTH> R&amp;D?",
        },
        {"user": "U0HEARTH", "ts": "1600000002.000100", "thread_ts": "1600000001.000100", "text": "an old answer"},
        {"user": "U0ALICE", "ts": "1600000003.000100", "thread_ts": "1600000001.000100", "text": "it is in Lisbon"},
    ]
    files = {"users.json": users, "channels.json": [{"id": channel, "name": "eng"}], "eng/2020-09-13.json": day}
    return {name: json.dumps(content) for name, content in files.items()} | more
