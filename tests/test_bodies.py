"""How much of a request hearth reads, and what it says of the rest."""

import base64
import json

import pytest
from pydantic import ValidationError

from hearth.errors import HearthError
from hearth_admin.api.completions import Message
from hearth_admin.bodies import MOST_VALUES, TooLarge, check_json
from tests.agent import http_for, token_for
from tests.only import on_slack
from tests.visitor import signed_in

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@pytest.fixture
async def channel(world):
    return await world.serve_general()


async def in_chunks(body):
    """So that no length is declared."""
    yield body


@pytest.mark.parametrize("text", ["", ",[{", '",', "\\", '\\",', "\0"])
def test_values_are_counted_whatever_the_strings_hold(text):
    check_json(json.dumps([text * 3] * MOST_VALUES).encode())
    check_json(json.dumps({f"{text}{number}": text for number in range(MOST_VALUES)}).encode())
    for too_many in ([text] * (MOST_VALUES + 1), [text] * (3 * MOST_VALUES), [text, *[0] * MOST_VALUES]):
        with pytest.raises(TooLarge):
            check_json(json.dumps(too_many).encode())


def test_only_the_first_wrong_part_of_a_message_is_reported():
    with pytest.raises(ValidationError) as refused:
        Message(role="user", content=[0] * 1000)
    assert refused.value.error_count() == 2  # it is no string either


def test_json_in_utf_16_is_refused():
    with pytest.raises(HearthError, match="UTF-8"):
        check_json(json.dumps(['"', 0]).encode("utf-16"))


@on_slack
async def test_an_api_takes_a_body_at_its_limits_and_names_the_one_that_is_passed(world, channel):
    requests = {"/api/v1/memories": {"content": "Hello"}, "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}
    async with http_for(world, await token_for(world, channel)) as http:
        for path, request in requests.items():
            full = json.dumps(request).encode().ljust(4 * 2**20)
            refused = {full + b" ": "4 MB", b"[" * 2**20: "100,000", json.dumps([0] * 10**6).encode(): "100,000"}
            for sent in (bytes, in_chunks):
                assert (await http.post(path, content=sent(full), headers=JSON)).status_code == 200
                for body, limit in refused.items():
                    response = await http.post(path, content=sent(body), headers=JSON)
                    assert (response.status_code, limit in response.json()["error"]["message"]) == (413, True)
        in_lines = {"name": "rows.txt", "base64": base64.encodebytes(b"one, two " * 20).decode()}
        assert (await http.post("/api/v1/documents", json=in_lines)).json()["size"] == 180


@on_slack
async def test_a_form_past_a_limit_gets_a_page_that_names_it(world, channel):
    operator, headers = await signed_in(world), {"Content-Type": "application/x-www-form-urlencoded"}
    full = f"csrf={operator.csrf}&account=channel:*&measure=tokens+a+day&amount=5&more=".encode().ljust(2**20, b"x")
    for sent in (bytes, in_chunks):
        assert (await operator.http.post("/budgets/limit", content=sent(full), headers=headers)).status_code == 200
        page = await operator.http.post("/budgets/limit", content=sent(full + b"x"), headers=headers)
        assert (page.status_code, "up to 1 MB" in page.text, "Back to the overview" in page.text) == (413, True, True)
    page = await operator.post("/memory/transfer/import", more=["x"] * 10)  # it may be large, but only in its file
    assert (page.status_code, "Too many fields" in page.text) == (400, True)
