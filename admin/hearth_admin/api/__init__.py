"""REST, MCP and OpenAI's protocol. Each operation is declared once, and the first two are made from those."""
