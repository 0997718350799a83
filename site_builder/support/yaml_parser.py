"""ruamel.yaml's safe parser, mended where it refuses sound files. It is slow to import."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner

_LINE_BREAKS = "\r\n\x85\u2028\u2029"


class _YamlReader(Reader):
    # The scanner breaks lines at U+2028 and its kin, so columns must be counted from them too.
    forward = Reader.forward_1_1


class _YamlScanner(Scanner):
    def scan_block_scalar_indentation(self) -> Any:
        """The library refuses a block such as `css: |` whose first line holds only a space."""
        breaks, indent, end = [], 0, self.reader.get_mark()
        while self.reader.peek() in f" {_LINE_BREAKS}":
            if self.reader.peek() == " ":
                self.reader.forward()
                indent = max(indent, self.reader.column)
            else:
                breaks.append(self.scan_line_break())
                end = self.reader.get_mark()
        return breaks, indent, end


def yaml_parser() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Reader, yaml.Scanner = _YamlReader, _YamlScanner
    return yaml
