"""Jinja, set up for our pages. Import this only to draw one."""

import contextlib
import pickle
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from site_builder.errors import SourceError
from site_builder.render import filters
from site_builder.support.digests import digest_file, hex_of
from site_builder.support.files import bundled

_BUILTIN = "builtin"
_THEIRS = "templates/"
_REMEDY = "Correct it, or delete it to use the built-in template, which was used meanwhile."


class Templates:
    """`replacements` holds the text of the user's templates, by name."""

    def __init__(self, replacements: dict[str, str], cache: Path) -> None:
        ours = jinja2.FileSystemLoader(bundled("templates"))
        self._replacements = replacements
        self._environment = jinja2.Environment(
            loader=jinja2.ChoiceLoader(
                [jinja2.FunctionLoader(self._load), ours, jinja2.PrefixLoader({_BUILTIN: ours})]
            ),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            bytecode_cache=_Compiled(cache),
        )
        self._environment.filters.update(filters.FILTERS)

    def render(self, template: str, context: dict[str, Any]) -> str:
        try:
            return self._environment.get_template(template).render(context)
        except Exception as error:  # A user's template is a program, and may raise anything.
            if not self._replacements:
                raise
            raise self._blame(error) from None

    def _load(self, name: str) -> tuple[str, str, Callable[[], bool]] | None:
        text = self._replacements.get(name)
        return None if text is None else (text, _THEIRS + name, lambda: True)

    def _blame(self, error: Exception) -> SourceError:
        """Name the innermost line of the user's that led to the error."""
        frames = traceback.extract_tb(error.__traceback__)
        places = [(f.filename, f.lineno) for f in frames if f.filename.startswith(_THEIRS)]
        everything = ", ".join(_THEIRS + name for name in self._replacements)
        path, line = places[-1] if places else (everything, None)
        if isinstance(error, RecursionError):
            cause = f"it includes or extends itself; ours is named `{_BUILTIN}/<name>`"
        elif isinstance(error, jinja2.TemplateNotFound):
            cause = f"there is no template `{error.name}`"
        elif isinstance(error, jinja2.TemplateError):
            cause = error.message or type(error).__name__
        else:
            cause = f"{type(error).__name__}: {error}"
        return SourceError(path, f"The template failed: {cause.rstrip('.')}.", _REMEDY, line)


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiling our templates takes longer than drawing a page. A failing cache is done without."""

    def __init__(self, folder: Path) -> None:
        # Compiled code depends on the options above and on how each filter is called.
        version = "".join(hex_of(digest_file(Path(f)))[:8] for f in (__file__, filters.__file__))
        super().__init__(str(folder), f"{version}-{jinja2.__version__}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)
