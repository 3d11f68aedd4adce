"""When people want things done: their words, and the moments that those come to."""
