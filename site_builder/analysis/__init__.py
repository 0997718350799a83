"""Pure functions from runs and their records to ranks, histories and verdicts."""
