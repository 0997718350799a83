"""What a benchmark leaves behind: its records, the digests in them, and its log."""
