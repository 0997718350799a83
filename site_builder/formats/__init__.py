"""Results in and out. The modules at this level are those that both directions share."""
