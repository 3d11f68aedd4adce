"""Runs tasks and routines on Temporal. Importing this package does not import its SDK."""
