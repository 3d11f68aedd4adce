"""Turns files into passages of text."""
