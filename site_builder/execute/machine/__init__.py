"""Finding out what this machine is."""
