"""The SQL of a dbt project that no build runs: analyses, and macros for `run-operation`."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.dbt.branches import has_word
from rehearsal_pipeline.dbt.graph import Graph
from rehearsal_pipeline.dbt.project import files_in
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Gap
from rehearsal_pipeline.model.snapshot import DbtProject

_MACRO = re.compile(r"\{%-?\s*macro\s+(\w+).*?\{%-?\s*endmacro", re.DOTALL)
_EVERY_COLUMN = re.compile(r"(?i)(?:select|returning|[.,])\s*\*|\binsert\s+into\b")


def unbuilt_sql(project: DbtProject, graph: Graph, reach: Reach) -> Iterator[Gap]:
    called = {name.rpartition(".")[2] for node in graph.nodes.values() for name in node.macros}
    column = reach.target.column_in_words
    for path, text in files_in(project, "analysis-paths").items():
        if _may_use(text, reach):
            why = message("dbt_analysis_not_built", path=path, column=column)
            yield Gap(severity="missing", code="dbt_not_built", text=why)
    for path, text in files_in(project, "macro-paths").items():
        for macro in _MACRO.finditer(text):
            if macro[1] not in called and _may_use(macro[0], reach):
                why = message("dbt_macro_not_built", macro=macro[1], path=path, column=column)
                yield Gap(severity="missing", code="dbt_not_built", text=why)


def _may_use(text: str, reach: Reach) -> bool:
    target = reach.target
    if not target.old:
        return any(has_word(text, table.name) for table in reach.changed_tables)
    if not has_word(text, target.table.name):
        return False
    return has_word(text, target.old) or bool(_EVERY_COLUMN.search(text))
