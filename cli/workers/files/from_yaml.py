"""Rows from YAML, in which `007`, `no`, `1.10` and dates are text."""

import re
from typing import Any

import yaml

from muster.cli.workers.files.rows import BadFile, Problem, Row, RowEnd

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # PyYAML lets the last of two equal keys win. A forgotten dash would lose a worker in silence.
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
            if not key.style and value.tag == _TAG + "null" and re.search("[:=]", key.value):
                # Otherwise {region:eu} would be a key with no value, and the label would be lost.
                problem = f"write `{key.value}` as `key: value`, with a plain space"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
        return node

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return self.construct_scalar(node)


for _type in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(_TAG + _type, _Loader.construct_text)


def read_rows(text: str) -> list[Row]:
    try:
        loader = _Loader(text)
        rows = []
        while loader.check_node():
            for node in _entries(loader.get_node(), text):
                rows.append(
                    Row(node.start_mark.line + 1, loader.construct_document(node), _row_end(node, text))
                )
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadFile(Problem(line, "YAML cannot hold this line's control character. Remove it.")) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " A no-break space does not count as a space." if "\xa0" in text else ""
        message = f"Mend the YAML, and indent with spaces: {error.problem}.{hint}"
        raise BadFile(Problem(line, message)) from None
    return rows


def _row_end(entry: yaml.Node, text: str) -> RowEnd:
    # A block ends where the next thing begins, such as an entry or `...`. So only the last reaches the end.
    if entry.end_mark.index < len(text) or getattr(entry, "flow_style", False):
        return RowEnd.CLOSED
    return RowEnd.BETWEEN_LINES if text.rstrip(" ").endswith(("\n", "\r")) else RowEnd.WITHIN_A_LINE


def _entries(document: Any, text: str) -> list[yaml.Node]:
    """A document is a list, a list under `workers`, or one worker."""
    if isinstance(document, yaml.MappingNode) and [key.value for key, _ in document.value] == ["workers"]:
        document = document.value[0][1]
    nodes = document.value if isinstance(document, yaml.SequenceNode) else [document]
    if nodes and nodes[-1].tag == _TAG + "null" and re.search(r"\n *- *\Z", text):
        line = nodes[-1].start_mark.line + 1
        raise BadFile(Problem(line, "The file ends with a dash, so it may be cut off."))
    return [node for node in nodes if node.tag != _TAG + "null"]
