"""The first plan that `init` writes, from a command or from an MCP client's configuration."""
