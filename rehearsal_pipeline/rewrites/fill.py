"""Fill a new column in batches that neither wait for a writer nor fire the table's triggers."""

from textwrap import indent

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.locking import retrying, short_timeout
from rehearsal_pipeline.rewrites.made import Table
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal

PAGES = 8  # in a batch. A writer of one of its rows waits for all of them, up to 2,300
PASSES = 100  # over the batches that had a locked row, a third of a second apart


_FIRES_ON_UPDATE = """SELECT FROM pg_catalog.pg_trigger
    WHERE tgrelid = $1 AND NOT tgisinternal AND tgtype & 16 > 0
      AND tgfoid IS DISTINCT FROM pg_catalog.to_regprocedure($2)
    UNION ALL SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = $1 AND ev_type = '2'"""


def quiet_fill(
    session: Session, table: Table, assignment: str, pending: str, sync: str | None = None
) -> Step:
    """Of one table without its partitions. `pending` holds for the rows that are not yet filled.

    `sync` is a trigger function of ours, as SQL, which fills each row that the application writes.
    """
    major = int(session.value("SHOW server_version_num") or 0) // 10_000
    has_others = session.execute(_FIRES_ON_UPDATE, [str(table.oid), sync and f"{sync}()"])
    sql = backfill(
        table.sql, assignment, pending, major=major, sync=sync, silences=bool(has_others)
    )
    purpose = f"Fill the existing rows of {table.name} in committed batches, firing no trigger."
    return Step("batches", (Statement(sql),), purpose, fills=table.oid)


def backfill(
    table: str, assignment: str, diverges: str, *, major: int, sync: str | None, silences: bool
) -> str:
    """`silences`: the table has other triggers or rules on UPDATE than the function `sync`.

    With `sync`, only the pages that exist at the start are visited, since later row versions came
    through it. Without, an unfilled row may move, so one scan at the end looks for such rows.
    """
    in_batch = "ctid >= rehearsal_first AND ctid < rehearsal_last"
    bounds = f"""rehearsal_first := format('(%s,0)', rehearsal_page);
            rehearsal_last := format('(%s,0)', rehearsal_page + {PAGES});"""
    if major < 14:  # which would scan the table for a range of addresses
        in_batch = "ctid = ANY (rehearsal_batch)"
        bounds = f"""rehearsal_batch := ARRAY(
                SELECT format('(%s,%s)', p, r)::tid
                FROM generate_series(rehearsal_page, rehearsal_page + {PAGES - 1}) p,
                     generate_series(1, current_setting('block_size')::int / 28) r);"""
    addresses = (
        "rehearsal_batch tid[];" if major < 14 else "rehearsal_first tid;\n    rehearsal_last tid;"
    )
    declare = f"""\
    rehearsal_pages bigint[] := ARRAY(SELECT generate_series(
        0, pg_relation_size({literal(table)}) / current_setting('block_size')::int - 1, {PAGES}));
    rehearsal_busy bigint[];
    rehearsal_page bigint;
    {addresses}"""
    silence = wake = ""
    if silences:
        declare += "\n    rehearsal_off text;\n    rehearsal_on text;"
        silence = _silencing(table, sync)
        wake = "\n            IF rehearsal_on IS NOT NULL THEN EXECUTE rehearsal_on; END IF;"
    moved = f"""
        rehearsal_pages := ARRAY(SELECT DISTINCT (ctid::text::point)[0]::bigint / {PAGES} * {PAGES}
            FROM ONLY {table} WHERE {diverges});"""
    again = "\n        rehearsal_pages := rehearsal_busy;" if sync else moved
    body = f"""\
    FOR rehearsal_pass IN 1..{PASSES} LOOP
        rehearsal_busy := '{{}}';
        FOREACH rehearsal_page IN ARRAY rehearsal_pages LOOP
            SET LOCAL row_security = off;  -- fail, where a policy would hide rows
            {bounds}{silence}
            UPDATE ONLY {table} SET {assignment}
            WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM ONLY {table}
                WHERE {in_batch} AND {diverges}
                FOR NO KEY UPDATE SKIP LOCKED));{wake}
            IF EXISTS (SELECT FROM ONLY {table} WHERE {in_batch} AND {diverges}) THEN
                rehearsal_busy := rehearsal_busy || rehearsal_page;
            END IF;
            COMMIT;
        END LOOP;{again}
        IF cardinality(rehearsal_pages) = 0 THEN RETURN; END IF;
        PERFORM pg_sleep(0.3);
    END LOOP;
    RAISE EXCEPTION 'other transactions keep some rows locked; run this file again';"""
    return block(body, declare)


def _silencing(table: str, sync: str | None) -> str:
    not_ours = f" AND tgfoid <> {literal(sync + '()')}::regprocedure" if sync else ""
    return f"""
            -- The table's own triggers and rules must not see this. Replica mode keeps them quiet.
            -- Without that privilege they are off inside the batch, and writers wait for it.
            BEGIN
                PERFORM set_config('session_replication_role', 'replica', true);
            EXCEPTION WHEN insufficient_privilege THEN NULL;
            END;
            SELECT string_agg(format('ALTER TABLE %s DISABLE %s %I',
              {literal(table)}, kind, name), ';'),
                   string_agg(format('ALTER TABLE %s ENABLE %s %s %I', {literal(table)},
                       CASE mode WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END,
                         kind, name), ';')
            INTO rehearsal_off, rehearsal_on
            FROM (
                SELECT 'TRIGGER', tgname, tgenabled::text FROM pg_trigger
                WHERE tgrelid = {literal(table)}::regclass
                  AND NOT tgisinternal AND tgtype & 16 > 0{not_ours}
                UNION ALL
                SELECT 'RULE', rulename, ev_enabled::text FROM pg_rewrite
                WHERE ev_class = {literal(table)}::regclass AND ev_type = '2'
            ) firing(kind, name, mode)
            WHERE mode IN ('A', CASE current_setting('session_replication_role')
              WHEN 'replica' THEN 'R' ELSE 'O' END);
            IF rehearsal_off IS NOT NULL THEN
{indent(retrying([short_timeout(1), "EXECUTE rehearsal_off;"]), " " * 16)}
            END IF;"""
