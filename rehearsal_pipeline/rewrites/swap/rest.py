"""The team's statements that follow the changes of type, as the swap transaction runs them."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.made import known_ids
from rehearsal_pipeline.rewrites.running import run_statements
from rehearsal_pipeline.rewrites.swap.actions import actions
from rehearsal_pipeline.rewrites.swap.remade import Remade, remade_since
from rehearsal_pipeline.rewrites.swap.stalls import Runner
from rehearsal_pipeline.rewrites.swap.twins import Twins
from rehearsal_pipeline.rewrites.swap.type_names import TypeNames, qualifying
from rehearsal_pipeline.rewrites.swap.window import Window, require_no_gap
from rehearsal_pipeline.sandbox.session import Row, Session
from rehearsal_pipeline.sql.files.ddl import new_index, one_action
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tokens import identifiers, opening, source_of, tokenize, top_level

_NAMES = f"""SELECT oid, relname FROM pg_catalog.pg_class
      WHERE oid >= {FIRST_USER_OID} AND relkind IN ('r', 'p')
    UNION ALL SELECT oid, proname FROM pg_catalog.pg_proc WHERE oid >= {FIRST_USER_OID}
    UNION ALL SELECT attrelid, attname FROM pg_catalog.pg_attribute
      JOIN pg_catalog.pg_class ON oid = attrelid
      WHERE oid >= {FIRST_USER_OID} AND relkind IN ('r', 'p')"""
_CAN_WAIT = (["AT_SetNotNull"], ["AT_ValidateConstraint"])
_REQUIRED = f"""SELECT attrelid, attname FROM pg_catalog.pg_attribute
    WHERE attrelid >= {FIRST_USER_OID} AND attnotnull"""


def rest_of(runner: Runner, window: Window, twins: Twins, names: TypeNames) -> Iterator[Statement]:
    """Runs them as written. What would stall comes last, where the planner can cut it off."""
    session = runner.session
    at_first, required = set(session.execute(_NAMES)), set(session.execute(_REQUIRED))
    last: list[Statement] = []
    for at, statement in enumerate(window.rest):
        known = known_ids(session)
        if not runner.reads_much(statement):
            yield _with_star_spelled_out(session, statement, twins)
            continue
        if [each.action for each in actions(statement.sql)] in _CAN_WAIT:
            last.append(statement)
            continue
        remade = remade_since(session, known, twins.shadows, names)
        action = one_action(statement.sql)
        fresh = {name for _, name in set(session.execute(_NAMES)) - at_first}
        if new_index(statement.sql) or (action and action.constraint):
            is_new = not fresh.isdisjoint(identifiers(statement.sql))
            if not (remade.indexes and is_new) and _has_no_nulls(remade, required):
                first, *others = twins.adopt(remade, is_carried=False)
                yield replace(statement, sql=first, is_teams=False)
                yield from map(Statement, others)
                continue
        last += window.rest[at:]
        run_statements(session, window.rest[at + 1 :])
        break
    require_no_gap(window, last)
    yield from last


def _has_no_nulls(remade: Remade, required: set[Row]) -> bool:
    """Or else a primary key would read the table, even when it takes over an index."""
    keys = (index for index, _ in remade.indexes if index.kind == "p")
    return all((str(key.table.oid), name) in required for key in keys for name in key.columns)


def _with_star_spelled_out(session: Session, statement: Statement, twins: Twins) -> Statement:
    """`*` in a new view would list the columns in their new order."""
    sql, tokens = statement.sql, tokenize(statement.sql)
    keys = opening(sql, len(tokens))
    has_star = any(
        key == "*" and keys[at - 1] in ("select", "distinct", ".", ",", ")")
        for at, key in enumerate(keys)
    )
    tables = {table.name for shadow in twins.shadows for table in shadow.family}
    is_view = keys[0] == "create" and "view" in keys[:4] and "recursive" not in keys[:4]
    if not (is_view and has_star and tables & identifiers(sql)):
        return statement
    start = keys.index("exists" if "exists" in keys[:6] else "view") + 1
    end = start + (3 if keys[start + 1] == "." else 1)
    oid = session.value("SELECT $1::regclass::oid", [source_of(sql, tokens[start:end])])
    with qualifying(session):
        query = session.value("SELECT pg_get_viewdef($1::oid)", [oid]) or ""
    outer = [token for _, token in top_level(tokens)]
    head = sql[: next(token.end for token in outer if token.key == "as")]
    endings = [t.start for t in outer[-4:] if t.key == "with" and keys[-1] in ("option", "data")]
    ending = f"\n{sql[endings[-1] :]}" if endings else ""
    return replace(statement, sql=f"{head}\n{query.removesuffix(';')}{ending}", is_teams=False)
