"""The way from a platform's event to a posted answer."""
