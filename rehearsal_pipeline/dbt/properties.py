"""Edit a source's YAML as text, so that its comments and layout stay."""

import json
import re
from collections.abc import Iterator

import yaml

from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.templates import inert
from rehearsal_pipeline.sql.edits import Edit, apply_edits


def scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w]*", text, re.ASCII) and yaml.safe_load(text) == text
    return text if is_plain else json.dumps(inert(text), ensure_ascii=False)


def source_table(view: str) -> dict[str, object]:
    """dbt makes ids and file names from a name, so an unusual one goes in `identifier`."""
    name = re.sub(r"\W+", "_", view, flags=re.ASCII).lower()
    if name == view:
        return {"name": name}
    return {"name": name, "identifier": inert(view), "quoting": {"identifier": True}}


def with_column_moved(text: str, source: Node, view: str, old: str, new: str) -> str | None:
    """Declares the view beside the table, with the column's description and tests under it.

    None for YAML in flow style or with shared parts, which cannot be edited line by line.
    """
    table = _table(text, source)
    if table is None or table.flow_style:
        return None
    end = _end(text, table)
    ending = "\r\n" if "\r\n" in text else "\n"
    indent = " " * table.start_mark.column
    fields = source_table(view)
    dash = text[_line_start(text, table.start_mark.index) : table.start_mark.index]
    if dash.strip() != "-":
        return None
    lines = [f"{dash}name: {scalar(str(fields.pop('name')))}"]
    lines += [f"{indent}{key}: {json.dumps(value)}" for key, value in fields.items()]
    added = ending.join(lines) + ending
    if not text[:end].endswith("\n"):
        added = ending + added
    edits = []
    if column := _named(table, "columns", old):
        columns = _value(table, "columns")
        assert isinstance(columns, yaml.SequenceNode)
        if columns.flow_style or not table.start_mark.index < column.start_mark.index < end:
            return None
        start, stop = _line_start(text, column.start_mark.index), _end(text, column)
        entry = apply_edits(text[start:stop], [_renaming(column, new).shifted(-start)])
        added += f"{indent}columns:{ending}{entry}"
        if len(columns.value) == 1:
            key = next(key for key, value in table.value if value is columns)
            start = _line_start(text, key.start_mark.index)
        edits.append(Edit(start, stop, ""))
    return apply_edits(text, [*edits, Edit(end, end, added)])


def with_column_renamed(text: str, source: Node, old: str, new: str) -> str:
    table = _table(text, source)
    column = _named(table, "columns", old) if table else None
    return apply_edits(text, [_renaming(column, new)] if column else [])


def _renaming(column: yaml.MappingNode, new: str) -> Edit:
    name = _value(column, "name")
    assert name
    return Edit(name.start_mark.index, name.end_mark.index, scalar(new))


def _table(text: str, source: Node) -> yaml.MappingNode | None:
    # The pure loader counts characters, and a byte-order mark among them.
    declared = _all_named(yaml.compose(text, yaml.BaseLoader), "sources", source.source_name)
    return next(filter(None, (_named(found, "tables", source.name) for found in declared)), None)


def _value(mapping: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _all_named(mapping: yaml.Node | None, key: str, name: str) -> Iterator[yaml.MappingNode]:
    items = _value(mapping, key)
    for item in items.value if isinstance(items, yaml.SequenceNode) else ():
        if (found := _value(item, "name")) and str(found.value).lower() == name.lower():
            yield item


def _named(mapping: yaml.Node, key: str, name: str) -> yaml.MappingNode | None:
    return next(_all_named(mapping, key, name), None)


def _line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def _end(text: str, item: yaml.Node) -> int:
    """After the last line that is indented under a list's item. Comments that follow stay."""
    position = end = text.find("\n", item.start_mark.index) + 1 or len(text)
    for line in re.findall(r"[^\n]*\n|[^\n]+", text[end:]):
        content = line.strip()
        position += len(line)
        is_inside = len(line) - len(line.lstrip(" ")) >= item.start_mark.column
        if content and is_inside:
            end = position
        elif content and not content.startswith("#"):
            break
    return end
