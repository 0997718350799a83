"""What each command does. `cli/` reads its arguments and prints its result."""
