"""A model that keeps records by rule: it writes what the tests' messages tell it to."""

import json
import re

from hearth.memory.directory import Directory
from tests.harness import until

LINE = re.compile(r'^\[m(\d+)\] [^"]*?: "(.*)"$', re.MULTILINE)


def job_of(request):
    jobs = {"A stretch of work": "close", "long-term memory": "extract", "Look back": "reflect", "their topic": "topic"}
    return next((job for words, job in jobs.items() if words in request.text), "answer")


def section(request, title):
    found = re.search(rf'<chat part="{title}">(.*?)</chat>', request.text, re.DOTALL)
    return [(int(label), text) for label, text in LINE.findall(found[1] if found else "")]


class Scribe:
    """`reviews` gives what it reports of a session with given words. A message "TOPIC decided: ..." is a decision."""

    def __init__(self, model):
        self.model, self.reviews, self.answer = model, {}, "PONG"
        model.reply = self.reply

    def calls(self, job):
        return [request for request in self.model.requests if job_of(request) == job]

    def reply(self, request):
        job = job_of(request)
        return self.answer if job == "answer" else json.dumps(getattr(self, job)(request))

    def close(self, request):
        talk = " ".join(text for _, text in section(request, "the session"))
        review = next((one for words, one in self.reviews.items() if words in talk), {})
        return {
            "summary": "We talked.",
            "scores": {"alignment": 0.5},
            **(review(request) if callable(review) else review),
        }

    def extract(self, request):
        saved, found = section(request, "saved memories"), []
        for label, text in section(request, "new messages"):
            if said := re.fullmatch(r"(\w+) (decided|changed|maybe): (.+)", text):
                topic, verb, what = said.groups()
                subject = what.split(" is ")[0]
                older = next((label for label, text in saved if text.startswith(subject)), None)
                relation = {"changed": {"replaces": f"m{older}"}, "maybe": {"contradicts": older}}.get(verb, {})
                found.append({"text": what, "category": "decision", "topic": topic, "sources": [label], **relation})
        return {"memories": found}

    def topic(self, request):
        material = section(request, "the material")
        return {"text": "; ".join(text for _, text in material)[:500], "sources": [label for label, _ in material]}

    def reflect(self, request):
        [(label, text), *_] = sorted(section(request, "the material"), key=lambda one: "decided" not in one[1])
        return {"text": f"Mostly about {text[-60:]}", "sources": [label]}


async def close_sessions(world):
    """As when they have gone quiet."""
    await world.sql("UPDATE open_sessions SET due_at = '2000-01-01'")
    await world.hearth.parts.closer.close_due()
    await until(lambda: world.value("SELECT count(*) = 0 FROM charges WHERE state = 'open'"))


async def dream(world, channel):
    key = await world.key_of(channel)
    while (outcome := await world.hearth.parts.dreamer.step(key)).has_more:
        pass
    return outcome


async def session(world, channel, words, **how):
    first = await world.platform.say(channel, f"@hearth {words}", **how)
    await world.answered(first)
    await world.ask(
        channel, "@hearth and then?", user="bob", thread=first if world.platform.is_threaded(channel) else None
    )
    return first


async def chat(world, channel, *texts, filler=0, **how):
    said = [
        await world.platform.say(channel, text, "bob", **how)
        for text in [*texts, *(f"chatter {n}" for n in range(filler))]
    ]
    await world.stored(said[-1])
    return said


async def tell(world, channel, command, **how):
    return "\n".join(await world.ask(channel, f"@hearth {command}", **how)).replace("\\", "")


async def scope_of(world, channel):
    return (await Directory(world.hearth.parts.database).one_for_operator(channel))[1]
