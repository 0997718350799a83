"""Notes the files, variables, modules and programs that a cell uses, for `reads.py`.

Every Python of the cell loads this as `sitecustomize`. So it imports nothing of the builder, and
nothing that Python has not loaded already. Each thing is noted once, when it is first used, as
`KIND TIME SUBJECT` and a zero byte.
"""

from __future__ import annotations

import atexit
import os
import sys
from time import time_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_LOG = os.environ.get("SITE_BUILDER_READS", "")
_STANDARD = ("<frozen ", os.path.dirname(os.__file__), __file__)
_PYTHONS_OWN = tuple(
    os.path.join(prefix, folder, "")
    for prefix in (sys.prefix, sys.base_prefix)
    if prefix not in ("/", "/usr", "/usr/local")
    for folder in ("bin", "etc", "include", "lib", "lib64", "share", "ssl")
)
# These run a compiler only when their caches are cold. The harness reports the one that counts.
_CACHING = ("torch", "triton", "numba", "jax", "kernels_benchmark_tools")
_noted: dict[tuple[str, str], str] = {}


def _note(kind: str, subject: str) -> None:
    if (kind, subject) not in _noted:
        _noted[kind, subject] = f"{kind} {time_ns()} {subject}\0"
        _write(_noted[kind, subject])


def _write(entries: str) -> None:
    # Opened each time, since a cell may close descriptors, fork, or end without warning.
    try:
        log = os.open(_LOG, os.O_WRONLY | os.O_APPEND)
        os.write(log, os.fsencode(entries))
        os.close(log)
    except (OSError, ValueError):
        pass


def _forked(variables: dict[str, str]) -> None:
    """This is a server's fork, with a run of its own. That run depends on the server's imports."""
    global _LOG
    _LOG = variables["SITE_BUILDER_READS"]
    _write("".join(_noted.values()))
    __import__("site_builder_plots").save_in(variables["SITE_BUILDER_FIGURES"])


def _note_path(kind: str, name: Any) -> None:
    if isinstance(name, (str, bytes, os.PathLike)):
        path = os.path.abspath(os.fsdecode(name))
        if path != _LOG and not _is_installed(path) and not path.startswith(_PYTHONS_OWN):
            if (kind, path) not in _noted and not os.path.exists(path):
                _note("absent", path)
            _note(kind, path)


def _is_cells_doing() -> bool:
    frame: Any = sys._getframe()
    while frame.f_back and _is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    return module == "torch.utils.cpp_extension" or module.partition(".")[0] not in _CACHING


def _is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD) and not _is_installed(file)


def _opened(name: Any, _mode: object, flags: int) -> None:
    _note_path("write" if flags & (os.O_WRONLY | os.O_CREAT) else "read", name)


def _listed(name: Any) -> None:
    # Python lists each folder on its path, and a new file there changes no import.
    if "importlib" not in sys._getframe(2).f_code.co_filename:
        _note_path("list", name)


def _imported(module: str, file: str | None, *_: object) -> None:
    _note("import", module.partition(".")[0])
    _note_path("read", file)


def _started(command: Any, folder: Any = None) -> None:
    if _is_cells_doing():
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        _note("run", "\n".join(map(os.fsdecode, [os.path.abspath(folder or "."), *words])))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "import": _imported,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "ctypes.dlopen": lambda name: _note_path("named", name),
    "os.rename": lambda _old, new, *_: _note_path("write", new),
    "sqlite3.connect": lambda name: _note_path("named", name),
    "subprocess.Popen": lambda _program, words, folder, *_: _started(words, folder),
    "os.exec": lambda _program, words, *_: _started(words),
    "os.posix_spawn": lambda _program, words, *_: _started(words),
    "os.system": _started,
    "kernels_benchmark_tools.built_from": lambda name: _note_path("built", name),
    "kernels_benchmark_tools.forked": _forked,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        try:  # noqa: SIM105
            _HANDLERS[event](*arguments)
        except (OSError, TypeError, ValueError):
            pass  # The cell gets Python's own error for a bad argument.


def _note_mapped_files() -> None:
    """Native code opens libraries and weights without Python's knowing."""
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", "rb") as maps:
            for path in {line[line.find(b"/") : -1] for line in maps if b"/" in line}:
                _note_path("named", path)


def _watch_variables() -> None:
    """A copy of the environment reads no variable. It asks with the very names it was given."""
    environ: Any = type(os.environ)
    get, names = environ.__getitem__, environ.__iter__
    given: dict[Any, Any] = {}
    read: set[Any] = set()

    def watched_get(self: Any, name: Any) -> Any:
        if name not in read and given.get(name) is not name and isinstance(name, (str, bytes)):
            read.add(name)
            _note("variable", os.fsdecode(name))
        return get(self, name)

    def watched_names(self: Any) -> Iterator[Any]:
        if _is_cells_doing():
            _note("copy", "")
        return (given.setdefault(name, name) for name in names(self))

    # Otherwise torch.compile would trace the noting too, and break its graph there.
    watched_get._torchdynamo_inline = get  # type: ignore[attr-defined]
    environ.__getitem__, environ.__iter__ = watched_get, watched_names


def _load_hidden_namesake() -> None:
    """The system may have a `sitecustomize` of its own."""
    here = os.path.dirname(__file__)
    for folder in sys.path[sys.path.index(here) + 1 :]:
        for name in ("sitecustomize.py", "sitecustomize/__init__.py"):
            if os.path.isfile(file := os.path.join(folder, name)):
                with open(file, "rb") as source:
                    code = compile(source.read(), file, "exec")
                exec(code, {"__name__": __name__, "__file__": file})
                return


if __name__ == "sitecustomize":
    if "SITE_BUILDER_FIGURES" in os.environ:
        __import__("site_builder_plots").save_in(os.environ["SITE_BUILDER_FIGURES"])
    if _LOG:
        sys.addaudithook(_audit)
        atexit.register(_note_mapped_files)
        _watch_variables()
        # The builder sends this before it ends a cell that has run out of time.
        __import__("faulthandler").register(sys.modules["_signal"].SIGURG, 2, all_threads=False)
    _load_hidden_namesake()
