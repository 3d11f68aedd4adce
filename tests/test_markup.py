import re

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from hearth.chat import rich_text
from hearth.chat.markup import escape, render, size
from hearth_adapters.discord.markdown import DIALECT as DISCORD
from hearth_adapters.slack.mrkdwn import DIALECT as SLACK

FRAGMENTS = [
    *["**", "*", "_", "~~", "`", "```", "```py\n", "\n```\n", "\n", "\n\n", " ", "    ", "> ", "- ", "1. ", "# ", "\\"],
    *["| a | b |\n|---|---|\n", "|", "[", "]", "(", ")", "![", "<", ">", "&", "&lt;", "&#60;", "&#0;", "@", "!"],
    *["<!channel>", "<@U1>", "@everyone", "https://a.example/x_y", "<https://b.example>", "[m1]", "[m2, m9]"],
    *["word", "😀" * 700, "&" * 900, "long " * 500, "x" * 4100, "\ud83d", "\x1b[2J"],
]
markdown = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=40).map("".join)
RICH = rich_text.dialect(3000)
dialects = st.sampled_from([SLACK, DISCORD, RICH])


def show(text, dialect):
    return render(
        [text], dialect, lambda label: dialect.citation(label, "https://chat.example/1") if label < 5 else None
    )


@given(markdown, dialects)
def test_every_message_fits_and_closes_its_fences(text, dialect):
    for message in show(text, dialect):
        assert 0 < size(message) <= dialect.limit
        assert message.strip()
        assert len(re.findall(r"^```", message, re.MULTILINE)) % 2 == 0
        assert not re.search("[\0\x1b\ud800-\udfff]", message)


@given(markdown)
def test_the_only_live_markup_in_slack_is_links(text):
    for message in show(text, SLACK):
        assert "<" not in re.sub(r"<https?://[^<>\s]+>", "", message)


@given(st.lists(st.text("ab *_<&>[]m1\t😀", max_size=300), min_size=1, max_size=60), dialects)
def test_code_comes_through_unchanged(lines, dialect):
    code = "\n".join(["start", *lines, "end"])
    blocks = [re.fullmatch(r"```\n(.*)\n```", message, re.DOTALL)[1] for message in show(f"```\n{code}\n```", dialect)]
    assert "\n".join(blocks) == dialect.code(code)


@given(st.lists(st.text("abcé語", min_size=1, max_size=30), min_size=1, max_size=900), dialects)
def test_splitting_loses_and_breaks_no_word(words, dialect):
    assert " ".join(show(" ".join(words * 5), dialect)).split() == words * 5


@given(st.text("ab *_`~#>-+.1|!()[]<&;\\", max_size=30))
def test_escaped_text_reads_as_itself(text):
    assert show(escape(f"a{text}a"), SLACK) == [SLACK.text(f"a{text}a")]


@pytest.mark.parametrize(
    ("text", "slack", "discord"),
    [
        ("**a** *b* ~~c~~ `d<`", "*a* _b_ ~c~ `d&lt;`", "**a** *b* ~~c~~ `d<`"),
        ("## Plan **B**\ntext", "*Plan B*\n\ntext", "**Plan B**\n\ntext"),
        ("- a\n  - b\n- c\n\n3. d\n4. e", "• a\n   • b\n• c\n\n3. d\n4. e", None),
        ("> a\n> b", "> a\n> b", None),
        ("```sh\nls\n```", "```\nls\n```", "```sh\nls\n```"),
        ("snake_case and 2 * 3", "snake_case and 2 * 3", "snake_case and 2 \\* 3"),
        ("see https://a.example/?x=1&y.", "see <https://a.example/?x=1&amp;y>.", "see <https://a.example/?x=1&y>."),
        ("[docs](https://a.example)", "docs (<https://a.example>)", None),
        ("[https://a.example](https://a.example)", "<https://a.example>", None),
        ("https://a.example/__init__.py_", "<https://a.example/__init__.py_>", None),
        ("[w](https://a.example/Go_(game))", "w (<https://a.example/Go_(game)>)", None),
        ("milestone [M1]", "milestone [M1]", "milestone \\[M1\\]"),
        ("[x](slack://open)", "x", None),
        ("ann@example.com, @here", "ann@example.com, @\u200bhere", None),
        ("a [m1, m9]. `[m1]`", "a <https://chat.example/1|[1]>. `[m1]`", "a [[1]](<https://chat.example/1>). `[m1]`"),
        ("[m1]: said so", "<https://chat.example/1|[1]>: said so", "[[1]](<https://chat.example/1>): said so"),
        ("|who|\n|-|\n|ann [m9]|\n\nafter", "```\nwho\n---\nann\n```\n\nafter", None),
    ],
)
def test_rendering(text, slack, discord):
    assert show(text, SLACK) == [slack]
    assert show(text, DISCORD) == [discord or slack]


def test_a_citation_in_a_table_follows_it():
    assert show("|who|\n|-|\n|ann [m1]|", SLACK) == ["```\nwho\n---\nann\n```\n<https://chat.example/1|[1]>"]


@pytest.mark.parametrize(
    "text", ["*" * 5000 + "a" + "*" * 5000, "> " * 3000 + "a", "[" * 5000 + "a", "- " * 3000 + "a"]
)
def test_deep_nesting_is_survived(text):
    assert all(size(message) <= DISCORD.limit for message in show(text, DISCORD))


def as_html(text):
    return BeautifulSoup(
        "".join(map(rich_text.Parser("https://chat.example/").render, show(text, RICH))), "html.parser"
    )


@given(markdown)
def test_html_holds_no_tag_of_a_models_and_no_address_but_in_code(text):
    page = as_html(text)
    assert {tag.name for tag in page.find_all(True)} <= {
        "p",
        "br",
        "strong",
        "em",
        "s",
        "code",
        "pre",
        "blockquote",
        "a",
    }
    assert {link["href"] for link in page.find_all("a")} <= {"https://chat.example/1"}
    for code in page.find_all("code"):
        code.string = " "
    assert "://" not in page.get_text()


@given(st.text("ab1 *_~`<>&[]()\\#-+=.!|'\"", min_size=1).map(lambda text: " ".join(text.split())))
def test_plain_text_is_shown_in_html_as_it_is(text):
    assert as_html(escape(text)).get_text().strip() == text
