"""Results in and out: one module for each format, listed in `importing` and `exporting`."""
