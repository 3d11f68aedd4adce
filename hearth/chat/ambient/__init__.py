"""Ambient mode in chat: its commands and reactions, and its posts."""
