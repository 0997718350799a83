"""The `site-builder` command. A subcommand's module is imported only when it is used."""

import atexit
import errno
import gc
import importlib
import io
import os
import signal
import sys
import threading
from types import FrameType
from typing import Any, NoReturn

import click

from site_builder.cli.say import say_error
from site_builder.errors import SourceError, UsageError, suggest

_COMMANDS = {
    **dict.fromkeys(("build", "run", "status"), "building"),
    **dict.fromkeys(("serve", "init"), "starting"),
    **dict.fromkeys(("compare", "diff", "bisect"), "judging"),
    **dict.fromkeys(("import", "export", "prune"), "storing"),
    "reproduce": "reproduce",
}
"""The module of each."""


class _Terminated(KeyboardInterrupt):
    """SIGTERM and SIGHUP unwind as Ctrl-C does."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command `{args[0]}`. {suggest(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where a fault becomes a message and an exit status."""
        # A build makes many objects and few cycles, so collecting them wastes time, also at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except UsageError as error:
            _fail(str(error), 2)
        except SourceError as error:
            _fail(str(error), 1)
        except KeyboardInterrupt as stop:
            _fail("Interrupted. Finished runs are kept.", 128 + _signal_of(stop))
        except BrokenPipeError:
            raise
        except OSError as error:
            _fail(_describe(error), 1 if error.errno in _DISK_FULL else 2)


_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _describe(error: OSError) -> str:
    name = error.filename2 or error.filename
    place = f"{name}: " if name else ""
    if error.errno in _DISK_FULL:
        remedy = (
            "Free some space (`site-builder prune` helps) and try again. Finished runs are kept."
        )
    else:
        remedy = "Check the path and its permissions."
    return f"{place}{error.strerror or error}. {remedy}"


def _fail(message: str, status: int) -> NoReturn:
    say_error(message)
    sys.exit(status)


def _terminate(number: int, _: FrameType | None) -> None:
    raise _Terminated(number)


def _signal_of(stop: KeyboardInterrupt) -> int:
    return stop.args[0] if isinstance(stop, _Terminated) else signal.SIGINT


def _on_unraisable(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what a finaliser raises, so an interrupt that lands in one is sent again."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), _signal_of(lost.exc_value))).start()
    else:
        sys.__unraisablehook__(lost)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="site-builder")
def main() -> None:
    """Run benchmark scripts, and publish their results as a static site."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _terminate)
    sys.unraisablehook = _on_unraisable
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
