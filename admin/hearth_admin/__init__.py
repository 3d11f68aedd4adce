"""hearth over HTTP."""
