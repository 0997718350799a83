"""Watching a cell as it runs, and turning what it read into the conditions of its run."""

import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from site_builder import limits
from site_builder.execute.conditions import Conditions, steering, variable_conditions
from site_builder.execute.machine.programs import compilers_run_by
from site_builder.execute.stage import stage_own
from site_builder.model.conditions import PATH_KINDS, of_kind, packed, portable
from site_builder.model.job import Bundle
from site_builder.support.files import changed_at
from site_builder.support.masking import Masker
from site_builder.support.text import count, first_few

_HUB = re.compile(r"/(?:models|kernels|datasets)--([\w.-]+)/snapshots/([0-9a-f]{40})/")
_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]+\.pyc$")
_IN_LAYER = re.compile(r"/layers/[0-9a-f]{16}/(.+)")
_CACHE = re.compile(r"(?i)(?:^|/)(?:(?:[^/]*[-_.])?caches?|torchinductor_[^/]*|torch_extensions)/")
_CACHE_VARIABLE = re.compile(r"\w*CACHE(?:_DIR|_PATH|_HOME)?|(?:HF|TORCH)_HOME|\w+_EXTENSIONS_DIR")
_SYSTEM = re.compile(
    r"/(?:usr(?!/local/|/src/)|lib\w*|s?bin|etc|proc|sys|dev|run|var/lib|nix|System|Library)/"
)
_TOOLKIT = re.compile(r"/(?:usr/local/(?!src/)|opt/(?:rocm|intel|nvidia|homebrew))")
# The compiler's version stands for its own files, and a package's for the package's.
_VERSIONED = re.compile(
    r"/(?:include/(?:[^/]+/)?(?:c\+\+|bits|python3[^/]*)"
    r"|lib\w*/(?:gcc|clang)|(?:site|dist)-packages)/"
)
_WORD = re.compile(r"""[^\s"';&|()<>=]+""")
_GETENV = re.compile(rb"""(?:getenv|environ(?:\.get)?|env::var)\s*[(\[]\s*["'](\w+)["']""")
_CAPITALS = re.compile(rb"""(?:["']|\$[{(]?)([A-Z][A-Z0-9_]*)(?=["'})\s/:]|$)""")
_PREFIX = re.compile(rb"""startswith\(["']([A-Z][A-Z0-9_]+)["']""")
_SCRIPTS = (".py", ".sh", ".mk", "Makefile")
_SOURCES = (*_SCRIPTS, ".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip", ".rs")
_CHANGED = "changed during the run"
_Noted = dict[str, dict[str, int]]
"""For each kind of thing that `watcher.py` notes, the time at which each was first used."""


class Reads:
    """One run's. Each Python of the cell appends to one log, and each GCC to another."""

    def __init__(self, bundle: Bundle, folder: Path, cache: Path) -> None:
        folder.mkdir()
        self._bundle, self._folder, self._cache = bundle, folder, cache
        self._log, self._headers = folder / "log", folder / "headers"
        self._log.touch()
        self._caches = (f"{cache}/", *_tools_caches(bundle.root))
        self._started = time.time_ns()
        self.warnings: list[str] = []

    def watch(self, variables: Mapping[str, str], figures: Path) -> dict[str, str]:
        """What to add to the cell's variables. `plt.show()` then saves in the folder `figures`."""
        stage_own("watcher.py", self._folder / "sitecustomize.py")
        stage_own("site_builder_plots.py", self._folder / "site_builder_plots.py")
        modules = filter(None, (str(self._folder), variables.get("PYTHONPATH")))
        return {
            "PYTHONPATH": os.pathsep.join(modules),
            "SITE_BUILDER_READS": str(self._log),
            "SITE_BUILDER_FIGURES": str(figures),
            **listing_headers(self._headers),
        }

    def commits(self) -> dict[str, str]:
        """The `hub` conditions, so far."""
        found = defaultdict(set)
        for repository, commit in _HUB.findall(_text(self._log)):
            found[f"hub:{repository.replace('--', '/')}"].add(commit)
        return {name: " ".join(sorted(commits)) for name, commits in found.items()}

    def paths(self) -> list[str]:
        """Of the files and listings that are conditions, so far."""
        noted = self._noted()
        return [name.partition(":")[2] for name in self._files(noted, []) | self._listings(noted)]

    def conditions(self, conditions: Conditions) -> dict[str, str]:
        """Once the cell has ended."""
        noted = self._noted()
        words = {word for run in noted["run"] for word in _words(run)}
        # One that a package installed counts by that package's version.
        compilers = compilers_run_by(word for word in words if not word.startswith(self._caches))
        variables = {*noted["variable"], *steering(noted["import"])}
        asked, mentioned = self._named_variables()
        # No hook sees what another program, or a copy of the environment, is asked for.
        own = asked | (mentioned if noted["run"] or noted["copy"] else mentioned & variables)
        names = [*variable_conditions(variables, own), *(f"compiler:{each}" for each in compilers)]
        built = [*noted["built"], *(read_headers(self._headers) if compilers else ())]
        files = self._files(noted, built)
        if len(files) > limits.INPUT_FILES:
            more = count(len(files) - limits.INPUT_FILES, "file")
            self.warnings.append(f"It read {more} too many to track, so edits to those are missed.")
        tracked = dict(list(files.items())[: limits.INPUT_FILES]) | self._listings(noted)
        names += [*tracked, *self._docs_and_tests(noted)]
        found = conditions.observe(names) | self.commits()
        # The cell may have read the old content.
        edited = [name for name in tracked if changed_at(name.partition(":")[2]) > tracked[name]]
        edited += sorted(tracked.keys() & self._deleted(noted))
        if edited:
            shown = first_few([os.path.basename(name) for name in edited])
            self.warnings.append(f"{shown} changed while it ran, so the next build runs it again.")
        return found | dict.fromkeys(edited, _CHANGED)

    def stored(
        self, found: Mapping[str, str], conditions: Conditions, masker: Masker
    ) -> dict[str, str]:
        """Under the names that the run publishes."""
        root, named = self._bundle.root, {}
        # A variable's value is published only as a hash, also where it begins a path.
        values = (os.environ.get(name, "").rstrip("/") for name in of_kind("env", found))
        given = tuple(f"file:{value}" for value in values if value.startswith("/"))
        for name, value in packed(found).items():
            (shown,) = portable({name: value}, root)
            if name.startswith(PATH_KINDS) and masker.holds_secret(os.fsencode(shown)):
                shown = conditions.alias(name)
            elif shown.startswith(given):
                shown = conditions.alias(name, f"/{os.path.basename(name)}")
            elif root and root in self._bundle.code:
                # In a copy of the project, such a cell still reads the original's file.
                named[name] = value
            named[shown] = value
        return dict(sorted(named.items()))

    def _noted(self) -> _Noted:
        noted: _Noted = defaultdict(dict)
        for entry in _text(self._log).split("\0"):
            if parts := re.fullmatch(r"(?s)(\w+) (\d+) (.*)", entry):
                kind, moment, subject = parts.groups()
                source = _BYTECODE.sub(r"\1.py", subject) if kind == "read" else subject
                noted[kind].setdefault(source, int(moment))
        return noted

    def _named_variables(self) -> tuple[set[str], set[str]]:
        """Those that its sources ask for, in any language, and the capitals in its scripts."""
        bundle, job = self._bundle, self._bundle.job
        scripts = [bundle.code.encode(errors="replace")]
        others: list[bytes] = []
        for path, file in job.own_files().items():
            content = bundle.contents[file.digest]
            if path.endswith(_SOURCES) and not job.is_in_harness(path):
                text = content if isinstance(content, bytes) else os.fsencode(_text(content))
                # Capitals in a private file may be a secret, and the conditions are published.
                (scripts if path.endswith(_SCRIPTS) and not file.private else others).append(text)
        asked = {name.decode() for text in scripts + others for name in _GETENV.findall(text)}
        capitals = {name.decode() for text in scripts for name in _CAPITALS.findall(text)}
        capitals |= {f"{name.decode()}*" for text in scripts for name in _PREFIX.findall(text)}
        return asked, {f"{name}*" if name.endswith("_") else name for name in capitals}

    def _files(self, noted: _Noted, built: list[str]) -> dict[str, int]:
        """By the name of its condition, when each was read that is not of the cell's own making."""
        named = [*noted["named"], *(path for run in noted["run"] for path in _files_named_by(run))]
        # A program may have written the file that it was given.
        read = {path: self._started for path in named if 0 < changed_at(path) <= self._started}
        read |= dict.fromkeys(built, self._started) | noted["read"]
        of_builds, found = set(built_from(built, self._cache)), {}
        for path, moment in read.items():
            is_file = path.isprintable() and not os.path.isdir(path)
            if path in noted["write"] or path.startswith(self._caches) or not is_file:
                continue
            changed, name = changed_at(path), _file_condition(path)
            is_temporary = changed > self._started and path.startswith(tempfile.gettempdir())
            if inside := self._in_project(path):
                found[f"file:{inside}"] = moment
            elif changed and not is_temporary and (name in of_builds or _is_lasting(path)):
                found[name] = moment
        return found

    def _deleted(self, noted: _Noted) -> Iterator[str]:
        """The conditions for what was in the project when the cell used it, and has gone since."""
        for used, kind in (("read", "file"), ("list", "listing")):
            for path in noted[used].keys() - noted["absent"].keys():
                if not changed_at(path):
                    yield f"{kind}:{self._in_project(path)}"

    def _listings(self, noted: _Noted) -> dict[str, int]:
        """By the name of its condition, when each was listed, or now if the cell wrote to it."""
        own = dict.fromkeys(map(os.path.dirname, noted["write"]), time.time_ns())
        return {
            f"listing:{inside}": own.get(path, moment)
            for path, moment in noted["list"].items()
            if not f"{path}/".startswith(self._caches) and (inside := self._in_project(path))
        }

    def _docs_and_tests(self, noted: _Noted) -> Iterator[str]:
        """Those of a local package are no part of the job's digest, but some get installed."""
        job, root = self._bundle.job, self._bundle.root
        installed = {match[1] for match in map(_IN_LAYER.search, noted["read"]) if match}
        for source in job.local_sources if root else ():
            for name in source.files.keys() - source.code.keys():
                is_read = not installed.isdisjoint((name, name.partition("/")[2]))
                if is_read and not source.protocol and source.place(name) not in job.inputs:
                    yield f"file:{os.path.normpath(f'{root}/{source.place(name)}')}"

    def _in_project(self, path: str) -> str:
        """The path as it is spelt from the project's root, if it is one of the project's."""
        root = self._bundle.root
        for place, top in ((path, root), (os.path.realpath(path), os.path.realpath(root))):
            if root and f"{place}/".startswith(f"{top}/") and place.isprintable():
                name = place.removeprefix(top)
                is_cache = "__pycache__" in name or ("/." in name and _CACHE.search(name))
                is_kept_by_a_tool = is_cache or "/.git/" in name or _VERSIONED.search(name)
                return "" if is_kept_by_a_tool else root + name
        return ""


def listing_headers(file: Path) -> dict[str, str]:
    """With this, any GCC appends what it includes to the file. A space would end the name."""
    return {} if " " in str(file) else {"SUNPRO_DEPENDENCIES": str(file)}


def read_headers(file: Path) -> list[str]:
    paths = re.findall(r"(?<!\S)/(?:\\ |\S)+", _text(file))
    return [os.path.normpath(path.replace("\\ ", " ")) for path in paths]


def built_from(paths: Iterable[str], cache: Path) -> list[str]:
    """The conditions for the headers and libraries of a build."""
    lasting = (p for p in paths if not p.startswith(f"{cache}/") and not _VERSIONED.search(p))
    return sorted({_file_condition(p) for p in lasting if p.isprintable() and changed_at(p)})


def _tools_caches(root: str) -> list[str]:
    """The folders that variables name as caches, unless one holds the project itself."""
    values = (value for name, value in os.environ.items() if _CACHE_VARIABLE.fullmatch(name))
    folders = (os.path.join(os.path.normpath(value), "") for value in values)
    return [folder for folder in folders if not f"{root}/".startswith(folder)]


def _file_condition(path: str) -> str:
    return f"library:{path}" if _SYSTEM.match(path) or _TOOLKIT.match(path) else f"file:{path}"


def _is_lasting(path: str) -> bool:
    """Of a file outside the project: that it is no cache, and no setting or part of the system."""
    if _CACHE.search(path) or _HUB.search(path) or _VERSIONED.search(path):
        return False
    if path.endswith(".py"):
        return "/lib/python3" not in path
    return not _SYSTEM.match(path) and ("/." not in path or path.endswith(".so"))


def _words(run: str) -> list[str]:
    """The words as a shell would split them, then each argument. A run starts with its folder."""
    command = run.partition("\n")[2]
    return [*_WORD.findall(command), *command.split("\n")]


def _files_named_by(run: str) -> Iterator[str]:
    """Its program, its arguments, and the libraries that it has a linker look for."""
    words, folder = _words(run), run.partition("\n")[0]
    words.append(shutil.which(words[0]) or "")
    folders = [word[2:] for word in words if word.startswith("-L/")]
    libraries = [f"lib{word[2:]}" for word in words if word.startswith("-l")]
    words += [f"{f}/{name}{end}" for f in folders for name in libraries for end in (".so", ".a")]
    yield from (os.path.normpath(Path(folder, word)) for word in words)


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.is_file() else ""
