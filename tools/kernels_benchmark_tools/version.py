"""The version of the measurement protocol.

The builder reads the line below as text and measures again when it changes, so raise it only for
a change that makes old and new results incomparable.
"""

PROTOCOL_VERSION = 1
