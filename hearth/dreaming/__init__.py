"""Consolidation: memory that tends itself, one committed step at a time."""
