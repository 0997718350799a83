"""`reproduce`: fetching a published run, and repeating it here."""
