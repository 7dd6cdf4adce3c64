"""REINDEX becomes REINDEX CONCURRENTLY, which changes no schema and so needs no undo."""

from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.rewrites.forms.base import Replacement, Stalling
from rehearsal_pipeline.rewrites.locking import retrying, short_timeout
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.tokens import source_of, tokenize, top_level

_TABLES = {
    "index": "SELECT indrelid FROM pg_index WHERE indexrelid = {0}::regclass\n"
    "      OR indexrelid IN (SELECT relid FROM pg_partition_tree({0}))",
    "table": "SELECT {0}::regclass UNION SELECT relid FROM pg_partition_tree({0})",
    "schema": "SELECT oid FROM pg_class WHERE relnamespace = {0}::regnamespace",
}


def reindex(stalling: Stalling) -> Replacement | None:
    sql, tokens = stalling.sql, tokenize(stalling.sql)
    kinds = [(at, token) for at, token in top_level(tokens) if token.key in _TABLES]
    if tokens[0].key != "reindex" or not kinds:
        return None
    at, kind = kinds[0]
    name = source_of(sql, tokens[at + 1 :])
    # A rebuild that was stopped leaves invalid copies, which the next one does not remove.
    clearing = f"""FOR rehearsal_left IN
    SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE NOT indisvalid AND relname ~ '_cc(new|old)[0-9]*$'
    AND indrelid IN ({_TABLES[kind.key].format(literal(name))})
LOOP
{retrying([short_timeout(1), "EXECUTE format('DROP INDEX %s', rehearsal_left);"])}
END LOOP;"""
    step = Step(
        "alone",
        (stalling.ours(f"{sql[: kind.end]} CONCURRENTLY {name}"),),
        f"Rebuild {name}, while reads and writes go on.",
        clearing=block(clearing, "    rehearsal_left regclass;"),
    )
    return Replacement(after=[step])
