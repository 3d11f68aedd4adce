"""Mirrors channels into a Letta server, and imports its agents' memory."""
