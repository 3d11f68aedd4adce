"""Deciding when to speak unasked. docs/ambient.md is the specification."""
