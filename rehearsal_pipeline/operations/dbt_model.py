"""A dbt model over the compatibility view, with its contract and a regression test."""

import re

import yaml

from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.sql.names import quote

_JINJA = re.compile(r"\{(?=[{%#])")


def compatibility_model(evidence: Evidence) -> dict[str, str]:
    table = evidence.table
    plain = re.sub(r"\W+", "_", f"{table.schema_name}_{evidence.view_name}", flags=re.ASCII).lower()
    model, source = f"stg_{plain}"[:50], f"rehearsal_{plain}"
    types = {column.name: column.type for column in table.columns}
    types[evidence.new_name] = types[evidence.column]
    properties = {
        "version": 2,
        "sources": [
            {
                "name": source,
                "schema": _inert(table.schema_name),
                "quoting": {"schema": True, "identifier": True},
                "tables": [
                    {"name": "compat", "identifier": _inert(evidence.view_name)},
                    {"name": "original", "identifier": _inert(table.name)},
                ],
            }
        ],
        "models": [
            {
                "name": model,
                "description": _inert(
                    f"{table.qualified}, with {evidence.column} also as {evidence.new_name}."
                ),
                "config": {"materialized": "view", "contract": {"enforced": True}},
                "columns": [
                    {"name": _inert(name), "data_type": _inert(type_name), "quote": True}
                    for name, type_name in types.items()
                ],
            }
        ],
    }
    old, new = _inert(quote(evidence.column)), _inert(quote(evidence.new_name))
    columns = ",\n    ".join(_inert(quote(name)) for name in types)
    reference = f"{{{{ ref('{model}') }}}}"
    return {
        f"models/rehearsal/{model}.sql": (
            f"select\n    {columns}\nfrom {{{{ source('{source}', 'compat') }}}}\n"
        ),
        f"models/rehearsal/{model}.yml": yaml.safe_dump(
            properties, sort_keys=False, allow_unicode=True
        ),
        f"tests/rehearsal/{model}_names_agree.sql": (
            f"select {old}, {new}\nfrom {reference}\n"
            f"where {old}::text is distinct from {new}::text\n"
        ),
        f"tests/rehearsal/{model}_keeps_rows.sql": (
            f"select 1 as fault\nwhere (select count(*) from {reference})\n"
            f"   <> (select count(*) from {{{{ source('{source}', 'original') }}}})\n"
        ),
    }


def _inert(text: str) -> str:
    """dbt renders every file as Jinja, and a name must come out as it went in."""
    return _JINJA.sub("{{ '{' }}", text)
