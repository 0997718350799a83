"""Jinja, set up for our pages. Import this only to draw one."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket
from jinja2.runtime import Context
from jinja2.utils import missing

from site_builder.errors import SourceError
from site_builder.render import filters
from site_builder.support.digests import digest_value
from site_builder.support.files import bundled, read_cached, write_cached

_BUILTIN = "builtin"
_THEIRS = "templates/"
_PAGE = "variables of the page"
_REMEDY = "Correct it, or delete it to use the built-in template, which was used meanwhile."


class _PageContext(Context):
    """Macros see the variables of the page that is being drawn.

    Importing them `with context` would do that too, but would define them anew for each page.
    """

    def resolve_or_missing(self, key: str) -> Any:
        found = super().resolve_or_missing(key)
        return self.parent[_PAGE].get(key, missing) if found is missing else found


class Templates:
    """`replacements` holds the text of the user's templates, by name. `builder` is a digest."""

    def __init__(self, replacements: dict[str, str], cache: Path, builder: str) -> None:
        ours = jinja2.FileSystemLoader(bundled("templates"))
        self._replacements = replacements
        loaders = [jinja2.FunctionLoader(self._load), ours, jinja2.PrefixLoader({_BUILTIN: ours})]
        self._environment = jinja2.Environment(
            loader=jinja2.ChoiceLoader(loaders),
            bytecode_cache=_CompiledTemplates(cache / "templates", builder),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(filters.FILTERS)
        self._environment.context_class = _PageContext
        self._page: dict[str, Any] = {}
        self._environment.globals[_PAGE] = self._page

    def render(self, template: str, context: dict[str, Any]) -> str:
        self._page.clear()
        self._page.update(context)
        try:
            return self._environment.get_template(template).render(context)
        except Exception as error:  # A user's template is a program, and may raise anything.
            if not self._replacements:
                raise
            raise self._blame(error) from None

    def _load(self, name: str) -> tuple[str, str, Callable[[], bool]] | None:
        text = self._replacements.get(name)
        if text is None:
            return None
        return text, _THEIRS + name, lambda: True

    def _blame(self, error: Exception) -> SourceError:
        """Name the innermost line of the user's that led to the error."""
        path = ", ".join(_THEIRS + name for name in self._replacements)
        line = None
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename.startswith(_THEIRS):
                path, line = frame.filename, frame.lineno
        if isinstance(error, RecursionError):
            cause = f"it includes or extends itself; ours is named `{_BUILTIN}/<name>`"
        elif isinstance(error, jinja2.TemplateNotFound):
            cause = f"there is no template `{error.name}`"
        elif isinstance(error, jinja2.TemplateError):
            cause = error.message or type(error).__name__
        else:
            cause = f"{type(error).__name__}: {error}"
        return SourceError(path, f"The template failed: {cause.rstrip('.')}.", _REMEDY, line)


class _CompiledTemplates(jinja2.BytecodeCache):
    """Compiling takes longer than drawing a page. Jinja's own cache trusts a damaged file."""

    def __init__(self, folder: Path, builder: str) -> None:
        self._folder, self._builder = folder, builder

    def get_source_checksum(self, source: str) -> str:
        return digest_value([self._builder, source])

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(read_cached(self._folder / bucket.key, bytes) or b"")

    def dump_bytecode(self, bucket: Bucket) -> None:
        write_cached(self._folder / bucket.key, bucket.bytecode_to_string())
