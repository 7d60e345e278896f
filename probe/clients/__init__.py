"""HTTP and MCP clients. They know nothing of a run: whoever uses them passes callbacks."""
