"""Analysis's numbers as words and tables, for the terminal, Markdown, JSON and HTML."""
