"""Other tools' results, and other stores' runs, on their way into the store."""
