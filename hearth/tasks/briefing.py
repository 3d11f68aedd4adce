"""What the model is shown of the channel during a task. A message keeps its label from one step to the next."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hearth.agent.answer import evidence_for
from hearth.agent.prompt import MOST_FILES, Allowance, Question, SharedFile, Transcript, own_notes, write_prompt
from hearth.governance.policy import Scope
from hearth.memory import files, recall
from hearth.memory.dates import periods_in
from hearth.memory.directory import Directory
from hearth.memory.recall import Remembered
from hearth.memory.search import Search
from hearth.storage.database import Database
from hearth.tasks.jobs import words_of
from hearth.tasks.own_tools import ReadChannel
from hearth.tasks.records import Task
from hearth.timing.requests import request_in

MOST_READ = 400  # messages
FILE_PATIENCE = timedelta(seconds=90)


class NotReady(Exception):
    """The step is to be tried again soon, as when a file that it needs is still being read."""


class Briefing:
    def __init__(self, database: Database, search: Search, task: Task, scope: Scope) -> None:
        self._database, self._search, self._task, self._scope = database, search, task, scope
        self._elsewhere: dict[int, str] = {}
        self.transcript = Transcript()
        self.steers: list[Remembered] = []

    async def restore(self) -> bool:
        """False if something that it was shown is gone, or may no longer be read."""
        task, others = self._task, self._scope.readable[1:]
        channels = await Directory(self._database).by_key(others) if others else {}
        self._elsewhere = {key: channel.name or channel.id for key, channel in channels.items()}
        self.transcript = Transcript(self._elsewhere)
        shown = await recall.by_key(self._database, self._scope, task.sources or [])
        self.transcript.restore(shown)
        self.transcript.sources.add(task.request)
        self.steers = await recall.by_key(self._database, task.scope, task.steers)
        return len(shown) == len(task.sources or [])

    async def opening(self, tokens: int) -> str:
        task, zone = self._task, ZoneInfo(self._task.zone)
        around = await recall.surroundings(self._database, task.scope, task.request, task.home or task.request.thread)
        now = datetime.now(zone)
        # "Yesterday's incidents" must work with a model that calls no tool.
        scheduled = request_in(words_of(task.request)) if task.routine_id else None
        for period in periods_in((scheduled.job if scheduled else task.request.text)[:2000], now.date())[:3]:
            if 1970 < period.first.year <= now.year:
                talk = await self._talk(ReadChannel(first_day=period.first, last_day=period.last))
                around.recent += [one for one in talk if one.key != task.request.key]
        attached = await self._files([task.request, *reversed(around.thread)], tokens)
        question = Question(self._scope, task.request, task.channel.title, around, attached, self._elsewhere)
        prompt = write_prompt(question, await evidence_for(question, self._search), self.transcript, tokens)
        return f"For the person who asks it is {now:%a %Y-%m-%d %H:%M} ({task.zone}).\n{prompt}"

    def since_then(self, tokens: int) -> str:
        """What follows the opening."""
        said = [
            f"\n\nSince then, at {one.sent_at:%F %R}, {self.transcript.speaker(one)} told you:\n{words}"
            for one, words in Allowance(tokens).take(reversed(self.steers), 1)
        ]
        for one in self.steers:
            self.transcript.sources.add(one)
        notes = own_notes(
            "what you last wrote, which nobody has seen", Allowance(tokens).clip(self._task.written or "", 1)
        )
        return "".join([f"\n\n{notes.strip()}" * bool(notes), *reversed(said)])

    async def search(self, query: str, tokens: int) -> str:
        return self.transcript.found(await self._search(self._scope, query, asking=self._task.request.key), tokens)

    async def read(self, days: ReadChannel, tokens: int) -> str:
        talk = await self._talk(days)
        shown = Allowance(tokens).take(reversed(talk), 1)
        cut = "Only the latest fit. Read fewer days, or search." * (len(shown) < len(talk) or len(talk) == MOST_READ)
        return self.transcript.section("those days", shown) + cut or "Nothing was said then."

    async def _talk(self, days: ReadChannel) -> list[Remembered]:
        since, until = days.span(self._task.zone)
        return await recall.talk(self._database, self._scope, since, None, MOST_READ, until)

    async def _files(self, newest_first: list[Remembered], tokens: int) -> list[SharedFile]:
        """A process with a token reads them, since only it can download."""
        task, shared = self._task, []
        for message, file in [(one, file) for one in newest_first for file in one.files][:MOST_FILES]:
            done, problem = await files.state(self._database, task.scope, message, file)
            if not done and datetime.now(UTC) < task.began_at + FILE_PATIENCE:
                raise NotReady
            passages = await files.passages(self._database, task.scope, message, file, tokens // 100)
            shared.append(SharedFile(file.name, passages, problem if done else "it has not been read yet"))
        return shared
