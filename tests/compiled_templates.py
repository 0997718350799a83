"""Compiling each template once for all of the tests' projects.

The builder keeps compiled templates with each site, so every new project would compile them again.
That takes longer than the rest of a small build.
"""

import atexit
import hashlib
import marshal
import os
import shutil
import tempfile
from pathlib import Path

import jinja2

_FOLDER = "TESTS_COMPILED_TEMPLATES"
_compile = jinja2.Environment.compile


def share():
    """The first process to call this makes the folder, which those that it starts inherit."""
    if _FOLDER not in os.environ:
        os.environ[_FOLDER] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, os.environ[_FOLDER])
    folder = Path(os.environ[_FOLDER])

    def compile_once(environment, source, name=None, filename=None, **options):
        if options or name is None:
            return _compile(environment, source, name, filename, **options)
        path = folder / hashlib.sha256(ascii([source, name, filename]).encode()).hexdigest()
        if not path.exists():
            code = _compile(environment, source, name, filename)
            draft = folder / os.urandom(8).hex()
            draft.write_bytes(marshal.dumps(code))
            draft.replace(path)
        return marshal.loads(path.read_bytes())

    jinja2.Environment.compile = compile_once
