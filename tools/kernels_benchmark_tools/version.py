"""The versions of the measurement protocol and of the check. The builder reads them as text."""

PROTOCOL_VERSION = 1
"""Raise it only for a change that makes old and new results incomparable."""

CHECK_VERSION = 4
"""Raise it when the check starts to refuse something. Kernels that passed are checked again."""
