"""Source code and terminal output as HTML."""
