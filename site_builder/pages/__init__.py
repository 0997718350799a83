"""Reading scripts and notebooks into one page model."""
