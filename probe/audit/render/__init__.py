"""Shows an audit: on a terminal, and as Markdown, HTML or SARIF. A server's text stays text."""
