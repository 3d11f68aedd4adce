"""What the agent can do besides answer: MCP servers and the web, behind grants and approvals."""
