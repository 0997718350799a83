"""Turning pages into jobs, and telling which jobs have a current run."""
