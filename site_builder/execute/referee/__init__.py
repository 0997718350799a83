"""Playing a match on this machine. Its contenders are jobs, which the referee starts and stops."""

from site_builder.execute.referee.launches import play

__all__ = ["play"]
