"""Reading another's runs and matches, from a published site or a store. Every file is verified."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.formats.importers.location import Location, Missing, chunks, read, split_address
from site_builder.model.job import File
from site_builder.model.run import RUN_FILE, RUN_ID, Run, RunId
from site_builder.store import decode_run
from site_builder.store.match_file import decode_match
from site_builder.store.run_file import check_format
from site_builder.support.digests import digest_file, hex_of

SITE_INDEX = "_api/index.json"
_SITE_FORMAT = 1
_INDEX_BYTES = 64 * limits.MB
RUN_FILE_BYTES = 32 * limits.MB
# A Hugging Face Space puts its variables into all the HTML that it serves.
_INJECTED = re.compile(rb"<script>window\.huggingface\s*=.*?</script>", re.DOTALL)
_INJECTED_BYTES = limits.MB
_ASK_AGAIN = "Fetch it again, or ask its publisher to rebuild."


class _PublishedRun(msgspec.Struct):
    id: RunId
    raw: bool


class _PublishedMatch(msgspec.Struct):
    id: RunId
    runs: list[RunId]
    file: str | None = None
    """None for an archived match, whose turns are not published."""


class _PublishedIndex(msgspec.Struct):
    runs: list[_PublishedRun]
    matches: list[_PublishedMatch] = []


class _PublishedPage(msgspec.Struct):
    root: Annotated[str, msgspec.Meta(pattern=r"\A(\./?|(\.\./){0,64})\Z")]
    runs: list[RunId]


_D = TypeVar("_D")


class RunSource:
    """Run folders and the inputs that they read, below one location."""

    def __init__(
        self,
        location: Location,
        runs: str = "runs/{}/",
        inputs: str = "inputs/",
        matches: Sequence[str] = (),
    ) -> None:
        """In `runs`, `{}` stands for a run's id. `matches` has the ids of a whole store's."""
        self.location, self._folder, self._inputs = location, runs.format, inputs
        self._match_ids = list(matches)
        self.raw: dict[str, bool] = {}
        """Whether a site publishes each run's raw files and inputs beside its numbers."""

    def shown(self, run_id: str) -> str:
        return self.location.shown(self._folder(run_id) + RUN_FILE)

    def run(self, run_id: str) -> Run:
        shown = self.shown(run_id)
        data = read(self.location, self._folder(run_id) + RUN_FILE, RUN_FILE_BYTES)
        run = decode_run(data, shown)
        if run.id != run_id:
            raise SourceError(shown, f"It describes another run, {run.id}.", _ASK_AGAIN)
        inputs = run.job.files() if run.job else {}
        _check_amount(run.files.values(), limits.RUN_FILES, limits.RUN_BYTES, shown)
        _check_amount(inputs.values(), limits.INPUT_FILES, limits.INPUT_BYTES, shown)
        return run

    def fetch_file(self, run: Run, name: str, target: Path) -> None:
        """Write one of `run.files` to `target`. Raises `Missing` if it was not published."""
        self._fetch(self._folder(run.id) + name, run.files[name], target)

    def fetch_input(self, file: File, target: Path) -> None:
        """Write one of `job.files()` to `target`. Raises `Missing` if it was not published."""
        self._fetch(self._inputs + hex_of(file.digest), file, target)

    def matches_of(self, run_ids: Collection[str]) -> list[str]:
        """The ids of the matches that come with these runs. A run's folder brings none."""
        return self._match_ids

    def match(self, match_id: str) -> bytes:
        """The bytes of its file."""
        name = self._match_name(match_id)
        data = read(self.location, name, limits.MATCH_BYTES)
        remedy = "Fetch it again, or have it deleted from the store that it came from."
        decode_match(data, match_id, self.location.shown(name), remedy)
        return data

    def _match_name(self, match_id: str) -> str:
        return f"matches/{match_id}.json"

    def _fetch(self, name: str, file: File, target: Path) -> None:
        shown = self.location.shown(name)
        changed = "It does not match the digest that its run records."
        room = _INJECTED_BYTES if name.lower().endswith((".html", ".htm")) else 0
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            copy = target.open("wb")
        except OSError as error:
            message = f"It cannot be saved under that name: {error.strerror}."
            raise SourceError(shown, message, "It was refused.") from None
        try:
            with copy:
                copy.writelines(chunks(self.location, name, file.size + room, changed))
            if room and target.stat().st_size > file.size:
                target.write_bytes(_INJECTED.sub(b"", target.read_bytes(), count=1))
            if digest_file(target) != file.digest:
                raise SourceError(shown, changed, _ASK_AGAIN)
        except SourceError:
            target.unlink()
            raise


class PublishedSite(RunSource):
    def __init__(self, top: Location) -> None:
        super().__init__(top, "_runs/{}/", "_runs/inputs/")
        index = _read_data(top, SITE_INDEX, _PublishedIndex)
        self._matches = {match.id: match.runs for match in index.matches if match.file}
        self.raw = {run.id: run.raw for run in index.runs}

    def matches_of(self, run_ids: Collection[str]) -> list[str]:
        wanted = set(run_ids)
        return [match_id for match_id, runs in self._matches.items() if wanted.intersection(runs)]

    def _match_name(self, match_id: str) -> str:
        return f"_matches/{match_id}/match.json"


def open_page(address: str) -> tuple[PublishedSite, list[str]]:
    """The site that a page's path or URL belongs to, and the page's runs, newest first."""
    folder, name = split_address(address)
    stem = re.sub(r"\.(html|json)\Z", "", name) or "index"
    if re.match(RUN_ID, stem):
        return PublishedSite(folder.parent()), [stem]
    page = _read_data(folder, f"{stem}.json", _PublishedPage)
    for _ in range(page.root.count("..")):
        folder = folder.parent()
    return PublishedSite(folder), page.runs


def open_site(address: str) -> tuple[PublishedSite, list[str]]:
    """A site and all its runs; or, given the address of one page, that page's runs."""
    top = address.partition("#")[0].partition("?")[0] if "://" in address else address
    top = re.sub(r"(\A|/)index\.html\Z", r"\1", top) or "."
    if top.endswith((".html", ".json")):
        return open_page(address)
    try:
        folder, _ = split_address(f"{top.rstrip('/')}/")
        site = PublishedSite(folder)
    except Missing as no_site:
        try:
            return open_page(address)
        except Missing:
            raise no_site from None
    return site, list(site.raw)


def _read_data(location: Location, name: str, kind: type[_D]) -> _D:
    shown = location.shown(name)
    remedy = "Give the address of a site that site-builder wrote, or of one of its pages."
    try:
        data = read(location, name, _INDEX_BYTES)
        check_format(data, _SITE_FORMAT, "site", shown)
        return msgspec.json.decode(data, type=kind)
    except Missing as error:
        raise Missing(shown, error.problem.message, remedy) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SourceError(shown, f"It is not a site's data: {error}.", remedy) from None


def _check_amount(files: Collection[File], count: int, size: int, shown: str) -> None:
    sizes = [abs(file.size) for file in files if not file.private]
    if len(sizes) > count or sum(sizes) > size:
        message = f"It lists over {count:,} files or {limits.megabytes(size)}, which is the limit."
        raise SourceError(shown, message, "It was refused.")
