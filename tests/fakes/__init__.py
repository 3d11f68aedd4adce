"""Loopback servers that the real SDKs connect to. They enforce what the platforms document."""
