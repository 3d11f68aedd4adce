"""`hearth mcp`."""


def print_config(token: str | None) -> None:
    raise NotImplementedError


def serve(token: str | None) -> None:
    raise NotImplementedError
