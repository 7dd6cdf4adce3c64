"""Edits that may fix a node, fewest first. None is trusted until the project is built with it."""

import posixpath
import re
from functools import cached_property

from rehearsal_pipeline.dbt import properties
from rehearsal_pipeline.dbt.branches import names_in_a_branch
from rehearsal_pipeline.dbt.column_types import in_duckdb
from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.templates import TABLE, Template, call, inert, lookup_of
from rehearsal_pipeline.impact.dbt.judging import DbtJudge
from rehearsal_pipeline.impact.dbt.proxies import with_one_word
from rehearsal_pipeline.model.records.plan import FileEdit
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.redaction.secrets import MASK

Edits = tuple[FileEdit, ...]


class Candidates:
    def __init__(self, judge: DbtJudge, patching: PatchMethod) -> None:
        self.judge = judge
        self.patching = patching
        self.scope = judge.scope
        self.target = judge.target
        self.files = judge.scope.project.files
        self.view = judge.evidence.view_name
        self.anchor = next(iter(self.scope.anchors), None)

    @cached_property
    def declaration(self) -> Edits:
        """The edit of the source's YAML. Every fix has the same, so they merge in any order."""
        source = self.anchor
        old, new = self.target.old, self.target.new
        if not source or source.type != "source" or source.package or self.patching.by == "cast":
            return ()
        before = self.files[source.path]
        if self.patching.reads == "view":
            after = properties.with_column_moved(before, source, self.view, old, new)
        else:
            after = properties.with_column_renamed(before, source, old, new)
        if not after or after == before or MASK in before:
            return ()
        return (FileEdit(path=source.path, before=before, after=after),)

    def of(self, node: Node, patched_sql: str | None) -> list[Edits]:
        """`patched_sql` is its compiled SQL, patched as a query."""
        before = self.files.get(node.path, "")
        if node.package or not node.path.lower().endswith(".sql") or MASK in before:
            return []
        if any(map(self._is_elsewhere, self.scope.graph.parents(node))):
            return []
        # A snapshot is a block in its file, and dbt strips a model's ends.
        code = node.code if node.code in before else node.code.replace("\n", "\r\n")
        if not code or code not in before:
            return []
        at = before.index(code)
        template = Template(code, self.scope.anchors)
        candidates = []
        for after, others in (self._precise(node, template, patched_sql), self._shimmed(template)):
            if after and after != code:
                text = apply_edits(before, [Edit(at, at + len(code), after)])
                candidates.append((FileEdit(path=node.path, before=before, after=text), *others))
        return candidates

    def _is_elsewhere(self, read: Node) -> bool:
        """Two sources can be one table here and two in production, which a patch would mix up."""
        if not self.anchor or read.id not in self.scope.stops:
            return False
        places = {(n.written_database, n.written_schema or n.schema) for n in (read, self.anchor)}
        return len(places) > 1

    def _precise(
        self, node: Node, template: Template, patched_sql: str | None
    ) -> tuple[str | None, Edits]:
        """The node's code with the edits of its patched SQL, and the other files to edit."""
        moves = self.patching.reads == "view" and bool(template.calls)
        if moves and not self.declaration:
            return None, ()
        stand_ins, compiled = self.judge.proxies.alone(node)
        if self.patching.by == "view" and moves:
            return self._moved(template, self._alias(template)), self.declaration
        # The branches that were not compiled would keep the old name.
        old = self.target.old
        texts = self.scope.own_texts(node)
        if (
            not patched_sql
            or template.hides(old, compiled)
            or names_in_a_branch(old, texts, self.scope.variables)
        ):
            return None, ()
        patched = patched_sql.removeprefix(stand_ins)
        table = self.target.table
        if template.calls:
            names = [(table.schema, table.name), (table.schema, self.view)]
            compiled, patched = (with_one_word(sql, names) for sql in (compiled, patched))
        text = template.transferred(compiled, patched, self._alias(template))
        if text is None or TABLE in text:
            return None, ()
        if moves:
            text = self._moved(Template(text, self.scope.anchors))
        return text, self.declaration if template.calls else ()

    def _moved(self, template: Template, alias: str | None = None) -> str:
        assert self.anchor
        name = str(properties.source_table(self.view)["name"])
        return template.redirected(call("source", self.anchor.source_name, name), alias)

    def _alias(self, template: Template) -> str | None:
        """The table's name, if the file qualifies columns with it."""
        pairs = zip(template.tokens, template.tokens[1:], strict=False)
        is_used = any(a.name == self.target.table.name and b.key == "." for a, b in pairs)
        return spell(self.target.table.name) if is_used else None

    def _shimmed(self, template: Template) -> tuple[str | None, Edits]:
        """The node's code reading the shim in place of the table, and the shim's own file."""
        if not (template.calls and self._shim):
            return None, ()
        name, edit = self._shim
        return template.redirected(call("ref", name), self._alias(template)), (edit,)

    @cached_property
    def _shim(self) -> tuple[str, FileEdit] | None:
        """A model that shows the table as it was, whether or not the change has been made yet."""
        if not self.anchor or self.patching.by == "view":
            return None
        anchor, target = self.anchor, self.target
        name = re.sub(r"\W+", "_", target.table.name, flags=re.ASCII).lower()[:36] + "_as_before"
        while any(node.name == name for node in self.scope.graph.nodes.values()):
            name += "_"
        lookup = call("source" if anchor.source_name else "ref", *lookup_of(anchor))
        old, new = inert(spell(target.old)), inert(spell(target.new))
        kind = target.column.type
        lines = ["{{ config(materialized='view') }}"]
        if self.patching.by == "cast":
            is_duckdb = self.scope.project.adapter == "duckdb"
            restored = f"cast({old} as {inert(in_duckdb(kind) if is_duckdb else kind)})"
        else:
            lines.append(
                f"{{% set names = adapter.get_columns_in_relation({lookup}) "
                "| map(attribute='name') | list %}"
            )
            is_renamed = f"{call('', target.new)[1:-1]} in names"
            restored = f"{{% if {is_renamed} %}}{new}{{% else %}}{old}{{% endif %}}"
        columns = ",\n    ".join(
            f"{restored} as {old}" if a.name == target.old else inert(spell(a.name))
            for a in target.table.attributes
        )
        lines += ["", "select", f"    {columns}", f"from {{{{ {lookup} }}}}", ""]
        path = posixpath.normpath(f"{self.scope.facts.model_path}/rehearsal/{name}.sql")
        return name, FileEdit(path=path, after="\n".join(lines))
