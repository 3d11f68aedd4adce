"""Structured logs on standard error, with no message text and no secret."""

import logging
import sys
import traceback
from pathlib import Path

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from hearth.errors import HearthError


def _describe_error(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    """A foreign exception's message may quote a payload or a key, so only its type and place are kept."""
    error = event.get("error")
    if isinstance(error, HearthError):
        event["error"] = str(error)
    elif isinstance(error, BaseException):
        event["error"] = type(error).__name__
        frames = traceback.extract_tb(error.__traceback__)[-8:]
        event["at"] = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return event


class _LibraryHandler(logging.Handler):
    """Libraries format payloads into their log lines, so this reports where one complained but not its words."""

    def emit(self, record: logging.LogRecord) -> None:
        error = {"error": record.exc_info[1]} if record.exc_info else {}
        source = f"{record.name}.{record.funcName}:{record.lineno}"
        structlog.get_logger().warning("library.complained", source=source, **error)


def configure(level: str) -> None:
    """JSON lines, or aligned text on a terminal."""
    renderer: Processor = (
        structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _describe_error,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler(logging.WARNING)], force=True)
    logging.captureWarnings(True)
