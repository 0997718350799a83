"""The preview. What it adds to a page is added on the way to the browser, never on disk."""
