"""The SQL of a dbt project that no build runs: analyses, and macros for `run-operation`."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.dbt.branches import has_word
from rehearsal_pipeline.dbt.graph import Graph
from rehearsal_pipeline.dbt.project import files_in
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.model.records.evidence import Gap
from rehearsal_pipeline.model.snapshot import DbtProject

_MACRO = re.compile(r"\{%-?\s*macro\s+(\w+).*?\{%-?\s*endmacro", re.DOTALL)
_EVERY_COLUMN = re.compile(r"(?i)(?:select|returning|[.,])\s*\*|\binsert\s+into\b")


def unbuilt_sql(project: DbtProject, graph: Graph, target: Target) -> Iterator[Gap]:
    called = {name.rpartition(".")[2] for node in graph.nodes.values() for name in node.macros}
    texts = {
        f"The dbt analysis {path}": text
        for path, text in files_in(project, "analysis-paths").items()
    }
    for text in files_in(project, "macro-paths").values():
        macros = (macro for macro in _MACRO.finditer(text) if macro[1] not in called)
        texts |= {f"The dbt macro {macro[1]}, which no node calls,": macro[0] for macro in macros}
    for subject, text in texts.items():
        uses_column = has_word(text, target.old) or _EVERY_COLUMN.search(text)
        if has_word(text, target.table.name) and uses_column:
            why = f"{subject} is never built, and may use {target.table.qualified}.{target.old}."
            yield Gap(severity="missing", code="dbt_not_built", text=why)
