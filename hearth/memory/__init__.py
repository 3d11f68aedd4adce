"""What a channel said. Every read and write takes a Scope."""
