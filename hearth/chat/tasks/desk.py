"""Whatever a message or a report has to do with tasks and routines."""

from hearth.agent.answer import Answer, Handoff
from hearth.chat.approving import Approving
from hearth.chat.commands.grammar import Command, parse
from hearth.chat.conduct import Conduct
from hearth.chat.tasks import managing, scheduling, starting
from hearth.chat.tasks.reporting import Reporting
from hearth.chat.tasks.steering import Steering
from hearth.chat.turn import Turn
from hearth.settings import Settings
from hearth.storage.database import Database


class TaskDesk:
    def __init__(self, database: Database, approving: Approving, conduct: Conduct, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._steering = Steering(database, conduct)
        self._scheduling = scheduling.Scheduling(database, settings)
        self.report = Reporting(database, approving, conduct, settings).compose

    async def run(self, turn: Turn) -> Answer | None:
        """None if the message is a question for the model."""
        command = parse(turn.duty.question.text)
        answer = command and await self._command(turn, command)
        if answer is None and turn.duty.may_steer and "remind me" not in turn.duty.question.text.lower():
            answer = await self._steering.steer(turn, answers_only=True)  # which may well be "Friday at 3, send it"
        return answer or await self._scheduling.understand(turn) or await self._steering.steer(turn)

    async def take_over(self, turn: Turn, handoff: Handoff) -> Answer:
        if handoff.wish is None:
            return await starting.start(self._database, turn, self._settings)
        return await self._scheduling.schedule(turn, turn.duty.question, handoff.kind, handoff.wish)

    async def _command(self, turn: Turn, command: Command) -> Answer | None:
        match command:
            case Command("task", ""):
                return Answer("Say what the task is, like `task: list this week's open questions`.", "refused")
            case Command("task"):
                return await self._scheduling.understand(turn) or await starting.start(
                    self._database, turn, self._settings
                )
            case Command("steer", number):
                return await self._steering.steer_by_number(turn, number)
            case Command("stop", number):
                return await self._steering.stop(turn, number)
            case Command("go_on", number):
                return await self._steering.go_on(turn, number)
            case Command("status", number):
                return await self._steering.status(turn, number)
            case Command("tasks"):
                return await self._steering.listing(turn)
            case Command("routines"):
                return await managing.listing(self._database, turn)
            case Command("routine", words):
                return await managing.manage(self._database, turn, words)
            case Command("time_zone", name):
                return scheduling.set_time_zone(turn, name)
        return None
