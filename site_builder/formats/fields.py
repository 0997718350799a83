"""Helpers for making the JSON objects of any format."""

from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_value, hex_of


def given(**fields: object) -> Object:
    """Only the fields that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def short_digest(value: object, length: int = 6) -> str:
    return hex_of(digest_value(value))[:length]
