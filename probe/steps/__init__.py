"""Takes the steps of a plan that need no agent: commands, MCP calls and HTTP requests."""
