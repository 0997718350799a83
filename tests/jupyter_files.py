"""Notebooks as Jupyter saves them."""

import json
import textwrap


def markdown(text, **more):
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(True), **more}


def code(text, outputs=(), tags=()):
    source = textwrap.dedent(text).strip().splitlines(True)
    saved = {"execution_count": len(outputs) or None, "outputs": list(outputs)}
    return {"cell_type": "code", "metadata": {"tags": list(tags)}, "source": source, **saved}


def notebook(*cells, language="python"):
    """Text stands for a code cell."""
    listed = [code(cell) if isinstance(cell, str) else cell for cell in cells]
    metadata = {"kernelspec": {"name": "any", "language": language}}
    document = {"cells": listed, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, indent=1)
