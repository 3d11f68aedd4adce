"""One subpackage a chat platform."""
