"""What an NVIDIA H200 gave, with driver 580 and torch 2.11: profiles, clocks and a whole store."""

import tarfile
from pathlib import Path


def import_store(site):
    """Into an empty project, whose site is then built."""
    folder = site.root.parent / "h200"
    with tarfile.open(Path(__file__).with_name("store.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    (site.root / "cells").mkdir(exist_ok=True)
    site.run("import", str(folder / "results"))
    site.run("build", "--no-run")
