"""Decides an agent's tool calls, and offers it the plan's MCP servers."""
