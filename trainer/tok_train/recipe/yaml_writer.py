"""Writes a recipe's keys as YAML that is easy to read and edit."""

import re
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Quotes every string that is more than a word, and indents lists under their key."""

    _started = False

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, _is_flat(sequence))

    def represent_mapping(self, tag: str, mapping: Any, flow_style: Any = None) -> Any:
        is_top, self._started = not self._started, True
        short = len(str(mapping)) < 90 and _is_flat(mapping.values())
        return super().represent_mapping(tag, mapping, short and not is_top)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if re.fullmatch(r"[A-Za-z][\w/]*", data) else "'"
        if not data.isprintable():
            style = "|" if len(data) > 80 and data.replace("\n", "").isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _is_flat(values: Any) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def to_yaml(key: str, value: Any) -> str:
    text = yaml.dump({key: value}, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)
    return text.removesuffix("\n").removesuffix("\n...")
