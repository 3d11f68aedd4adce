"""Tasks and routines in chat: starting and steering them, and posting what they have to say."""
