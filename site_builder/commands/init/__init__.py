"""The first site, which `init` writes."""
