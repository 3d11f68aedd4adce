"""Defaults that ship with hearth."""
