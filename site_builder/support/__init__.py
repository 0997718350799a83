"""Plumbing that every layer uses: digests, files, locks, text and the masking of secrets."""
