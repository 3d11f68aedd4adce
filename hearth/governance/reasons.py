"""Why policy refuses something, for the person who was refused."""

from hearth.governance.fga.evaluator import Verdict

NOT_PRIVILEGED = "Guests, and channels shared with another organisation, get no tools and no shared memory."
REASONS = {
    "can_approve": "Only the person who asked, an admin or one of this channel's approvers may decide that.",
    "can_manage": "Only an admin or one of this channel's managers may change that.",
    "can_change_ambient": "Only an admin or one of this channel's managers may change that.",
    "can_change_budget": "Only an admin may change a budget.",
    "can_erase_others": "Only an admin can have me forget what others said.",
    "can_share": "A private channel's memory can be shared by its members, and a public one's by an admin. "
    "Guests cannot share any, and a direct message is never shared.",
    "can_stop_sharing": "Only a member of this workspace may end that.",
    "can_use_tools": NOT_PRIVILEGED,
    "can_start_task": "Guests, bots, and channels shared with another organisation, cannot set me to work by myself.",
    "can_stop_task": "Only a member of this workspace may do that.",
    "colleague": "The console is for members of this workspace.",
    "can_read_audit": "Only an admin may see that.",
    "admin": "Only an admin may do that.",
    "operator": "Only whoever runs hearth may do that.",
    "can_write": "It takes being in the channel to add to its memory, or a token that may write.",
    "can_export": "A private channel can be exported by its members, and a public one by an admin.",
    "granted": "That tool is no longer granted to this channel.",
}


def reason_for(verdict: Verdict) -> str:
    return REASONS.get(verdict.question.relation, "This workspace's policy does not let you use me here.")
