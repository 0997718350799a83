"""A record's fingerprints are its digests."""

from .digest import digest as fingerprint

__all__ = ["fingerprint"]
