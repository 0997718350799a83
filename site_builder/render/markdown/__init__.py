"""A page's prose as HTML."""
