"""Agent command lines as children: custody of keys, a tool gate, an audit and threads."""
