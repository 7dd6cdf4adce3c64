"""A dbt model over the new shape, with its contract and regression tests."""

import re

import yaml

from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.sql.names import quote

_JINJA = re.compile(r"\{(?=[{%#])")


def compatibility_model(
    evidence: Evidence,
    relation: str,
    types: dict[str, str],
    note: str,
    twins: list[tuple[str, str]],
) -> dict[str, str]:
    """Over `relation`, which has the new shape. `twins` are columns that have to agree."""
    table = evidence.table
    plain = re.sub(r"\W+", "_", f"{table.schema_name}_{evidence.view_name}", flags=re.ASCII).lower()
    model, source = f"stg_{plain}"[:50], f"rehearsal_{plain}"
    properties = {
        "version": 2,
        "sources": [
            {
                "name": source,
                "schema": _inert(table.schema_name),
                "quoting": {"schema": True, "identifier": True},
                "tables": [
                    {"name": "compat", "identifier": _inert(relation)},
                    {"name": "original", "identifier": _inert(table.name)},
                ],
            }
        ],
        "models": [
            {
                "name": model,
                "description": _inert(note),
                "config": {"materialized": "view", "contract": {"enforced": True}},
                "columns": [
                    {"name": _inert(name), "data_type": _inert(type_name), "quote": True}
                    for name, type_name in types.items()
                ],
            }
        ],
    }
    pairs = [(_inert(quote(old)), _inert(quote(new))) for old, new in twins]
    columns = ",\n    ".join(_inert(quote(name)) for name in types)
    reference = f"{{{{ ref('{model}') }}}}"
    return {
        f"models/rehearsal/{model}.sql": (
            f"select\n    {columns}\nfrom {{{{ source('{source}', 'compat') }}}}\n"
        ),
        f"models/rehearsal/{model}.yml": yaml.safe_dump(
            properties, sort_keys=False, allow_unicode=True
        ),
        **{
            f"tests/rehearsal/{model}_names_agree.sql": (
                f"select {old}, {new}\nfrom {reference}\n"
                f"where {old}::text is distinct from {new}::text\n"
            )
            for old, new in pairs
        },
        f"tests/rehearsal/{model}_keeps_rows.sql": (
            f"select 1 as fault\nwhere (select count(*) from {reference})\n"
            f"   <> (select count(*) from {{{{ source('{source}', 'original') }}}})\n"
        ),
    }


def _inert(text: str) -> str:
    """dbt renders every file as Jinja, and a name must come out as it went in."""
    return _JINJA.sub("{{ '{' }}", text)
