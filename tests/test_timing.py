from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearth.timing.phrases import only_when
from hearth.timing.requests import request_in
from hearth.timing.rule import Rule
from hearth.timing.wish import Unclear

MONDAY = datetime(2027, 1, 4, 10, tzinfo=ZoneInfo("Europe/Berlin"))
ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]


def runs(when, now=MONDAY, zone="Europe/Berlin", count=2):
    rule = Rule.model_validate_json(request_in(f"remind me {when} to go").wish.rule(now, zone).model_dump_json())
    return list(islice(rule.after(now), count))


def local(when, **how):
    return " ".join(f"{run.astimezone(MONDAY.tzinfo):%m-%d/%H:%M}" for run in runs(when, **how))


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("on Friday at 3", "01-08/15:00"),
        ("at 9", "01-05/09:00"),
        ("AT 4:30 P.M. TOMORROW", "01-05/16:30"),
        ("tonight at 8", "01-04/20:00"),
        ("tomorrow morning", "01-05/09:00"),
        ("at 07:15", "01-05/07:15"),
        ("at 12am", "01-05/00:00"),
        ("in 1h30m", "01-04/11:30"),
        ("in an hour and five minutes", "01-04/11:05"),
        ("in 2 weeks", "01-18/10:00"),
        ("next Monday at noon", "01-11/12:00"),
        ("Friday next week at 9.30", "01-15/09:30"),
        ("on Friday 8 January at 9", "01-08/09:00"),
        ("Jan 15th, 2027 @ 9am America/Los_Angeles", "01-15/18:00"),
        ("on 2027-03-04 at 16:00 UTC+2", "03-04/15:00"),
        ("on 13/2 at 9", "02-13/09:00"),
        ("on the 2nd at 9", "02-02/09:00"),
        ("every weekday at 9", "01-05/09:00 01-06/09:00"),
        ("Mon-Fri at 9am EST", "01-04/15:00 01-05/15:00"),
        ("on weekends at 11", "01-09/11:00 01-10/11:00"),
        ("every Wed and Fri at 9 and 5", "01-06/09:00 01-06/17:00"),
        ("every other Monday at 9", "01-11/09:00 01-25/09:00"),
        ("every 3 days at 11", "01-04/11:00 01-07/11:00"),
        ("every 2 hours", "01-04/12:00 01-04/14:00"),
        ("monthly on the 31st at noon", "01-31/12:00 02-28/12:00"),
        ("on the last weekday of every month at 4", "01-29/16:00 02-26/16:00"),
        ("the first Monday of each month at 9", "02-01/09:00 03-01/09:00"),
        ("every year on 29 Feb at 9", "02-28/09:00 02-29/09:00"),
    ],
)
def test_common_phrasings(when, expected):
    assert local(when) == expected


@pytest.mark.parametrize(
    ("when", "question", "reply", "expected"),
    [
        ("at 7", "morning or in the evening", "PM", "01-04 19:00"),
        ("tomorrow", "what time", "10", "01-05 10:00"),
        ("next Friday at 3", "`Friday 8 January` or `Friday 15 January`", "Friday 15 January", "01-15 15:00"),
        ("on 03/04 at 9", "two ways", "3 April", "04-03 09:00"),
        ("on 31 February at 9", "no such date", "1 March", "03-01 09:00"),
        ("Thursday 8 January at 9", "two days", "Thursday", "01-07 09:00"),
        ("today at 9am", "has passed", "tomorrow", "01-05 09:00"),
        ("Friday at midnight", "starts and ends", "23:59", "01-08 23:59"),
        ("every week at 9", "which day", "on Tuesday", "01-05 09:00"),
        ("every minute", "most often", "every 5 minutes", "01-04 10:05"),
        ("at 9 IST", "time zone", "Kolkata", "01-05 04:30"),
        ("in 9999 years", "five years", "in 3 hours", "01-04 13:00"),
    ],
)
def test_what_is_unclear_gets_a_question_and_the_reply_settles_it(when, question, reply, expected):
    wish = request_in(f"remind me {when} to go").wish
    with pytest.raises(Unclear, match=question):
        wish.rule(MONDAY, "Europe/Berlin")
    settled = wish.amended(only_when(reply)).rule(MONDAY, "Europe/Berlin").next_after(MONDAY)
    assert f"{settled.astimezone(MONDAY.tzinfo):%m-%d %H:%M}" == expected


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Every weekday at 9, summarise yesterday's incidents", ("task", "summarise yesterday's incidents")),
        ("remind me tomorrow at 9 to send the weekly report", ("reminder", "to send the weekly report")),
        ("remind me at 9 to check every server, please", ("reminder", "to check every server")),
        ("summarise the alerts we get every night", None),
        ("task: find out about the CPU spike every night at 2am", None),
        ("every morning, check fails with a timeout. Any idea why", None),
        ("Can you remind me about the incident yesterday at 3pm?", None),
        ("task: every day at 9, tidy up", ("task", "tidy up")),
        ("Could you remind me to call Bob tomorrow at 4?", ("reminder", "to call Bob")),
        ("tomorrow at 9 remind me about the demo", ("reminder", "about the demo")),
        ("remind me what we decided on Friday", None),
        ("remind me about the outage on Friday", None),
        ("remind me every hour between 9 and 5 to stand", None),
        ("list the jobs that run every day at 9", None),
        ("check whether the backup runs every day at 9", None),
        ("Every Monday we deploy at 9", None),
        ("every day at 9, check what?", None),
        ("task: weekly report for the board", None),
    ],
)
def test_a_request_is_told_from_a_question(said, expected):
    request = request_in(said)
    assert (request and (request.kind, request.job)) == expected


@pytest.mark.parametrize(
    "said",
    [
        "remind me to stretch every day except on Sundays at 9",
        "remind me at 9 to take my pills every day",
        "remind me at 10am to send the invoice on Friday",
        "remind me to stretch every hour from 9am to 5pm",
        "remind me every hour, between 9 and 5, to drink water",
        "remind me every day at 9, except weekends, to stretch",
        "remind me to call a week from Friday at 3",
        "remind me to do it next month on the 5th at 9",
        "remind me to post the standup every weekday in #general at 9",
        "remind me every Monday and every other Friday at 9 to go",
        "remind me tomorrow evening at 07:30 to go",
        "remind me tomorrow morning at 12:30 to go",
        "every weekday at 9, summarise incidents, except on Fridays",
        "every Monday at 9 and Friday at 5, post a recap",
    ],
)
def test_a_time_that_is_only_partly_understood_is_not_scheduled(said):
    wish = request_in(said).wish
    with pytest.raises(Unclear):
        wish.rule(MONDAY, "UTC")
    assert wish.amended(only_when("tomorrow at 19:30")).rule(MONDAY, "UTC").start == datetime(
        2027, 1, 5, 19, 30, tzinfo=UTC
    )


def test_a_skipped_time_runs_just_after_and_a_repeated_one_runs_once():
    spring, autumn = datetime(2027, 3, 27, tzinfo=UTC), datetime(2027, 10, 30, tzinfo=UTC)
    assert local("every day at 02:30", now=spring, count=3) == "03-27/02:30 03-28/03:30 03-29/02:30"
    assert local("every day at 02:30", now=autumn, count=3) == "10-30/02:30 10-31/02:30 11-01/02:30"


@given(st.sampled_from(ZONES), st.times(), st.timedeltas(timedelta(), timedelta(days=1000)))
def test_a_daily_routine_runs_once_a_day_on_the_persons_clock(zone, at, later):
    now = MONDAY.astimezone(UTC) + later
    coming = runs(f"every day at {at:%I:%M %p}", now, zone, count=200)
    there = [run.astimezone(ZoneInfo(zone)) for run in coming]
    assert now < coming[0] <= now + timedelta(hours=25)
    assert all(timedelta(hours=23) <= second - first <= timedelta(hours=25) for first, second in pairwise(coming))
    assert sum((run.hour, run.minute) != (at.hour, at.minute) for run in there) <= 1


WORDS = """every other each 0 1 7 31 99 2027-02-30 2027-13-01 0/0 13/13 at in on the of and , day days week month year
hours minutes Monday Fridays weekday next this last first 31st Feb tomorrow tonight noon midnight morning pm 9:30 UTC
Berlin time Europe/Nowhere 9999 half"""


@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=5).map(" ".join), min_size=30, max_size=30))
def test_any_words_give_a_future_time_a_question_or_nothing(phrases):
    wishes = list(filter(None, map(only_when, phrases)))
    for wish in [*wishes, *(first.amended(second) for first, second in pairwise(wishes))]:
        try:
            rule = wish.rule(MONDAY, "Europe/Berlin")
        except Unclear:
            continue
        assert rule.next_after(MONDAY) > MONDAY
