"""Decides what may be read and written. The only maker of a Scope."""

from dataclasses import InitVar, dataclass

_POLICY_ONLY = object()


@dataclass(frozen=True, slots=True)
class Scope:
    """The right to use one channel's memory. Nothing crosses channels."""

    channel_id: int
    workspace_id: int
    maker: InitVar[object]

    def __post_init__(self, maker: object) -> None:
        if maker is not _POLICY_ONLY:
            raise TypeError("Only hearth.governance.policy makes a Scope.")


def within_channel(channel_id: int, workspace_id: int) -> Scope:
    """Whatever happens in a channel may use that channel's memory, and no other."""
    return Scope(channel_id, workspace_id, _POLICY_ONLY)
