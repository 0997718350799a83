"""Playing matches on this machine. The referee starts and stops their contenders."""

from site_builder.execute.referee.matches import play

__all__ = ["play"]
