"""End a trial call that would never return, by counting its steps and not by the clock.

We call functions with arguments and rows of our own making, on which a loop need not end. So for
the length of such a trial, each function that it may run is replaced by one that counts the turns
of its open-ended loops and recursive queries, and does not sleep. The count is the same on any
machine. A call that is slow in another way meets the statement timeout,
which is never a finding.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache

from rehearsal_pipeline.sandbox.schema import Routine
from rehearsal_pipeline.sandbox.session import Reply, Session
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tokens import Token, closing, split_at, tokenize, top_level

MAX_STEPS = 10_000
_SLEEPS = frozenset({"pg_sleep", "pg_sleep_for", "pg_sleep_until"})

_STEPS = "pg_catalog.current_setting('rehearsal.steps')::int"
_STEP = f"pg_catalog.set_config('rehearsal.steps', ({_STEPS} + 1)::text, true)::int"
_OUT_OF_STEPS = "rehearsal: out of steps"
# ASSERT leaves FOUND alone, and WHEN OTHERS does not catch its error.
_IN_A_LOOP = f" ASSERT {_STEP} <= {MAX_STEPS}, '{_OUT_OF_STEPS}';"
# PostgreSQL evaluates it anew for each turn of the recursion.
_IN_A_RECURSION = f" LIMIT CASE WHEN {_STEP} > {MAX_STEPS} THEN 0 END)"
_DEFINITIONS = f"""
    SELECT prosrc, pg_catalog.pg_get_functiondef(p.oid), lanname
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE p.oid >= {FIRST_USER_OID} AND lanname IN ('sql', 'plpgsql')
      AND proname IN (SELECT pg_catalog.json_array_elements_text($1))"""


def may_not_end(routine: Routine) -> bool:
    """Whether its own body has an open-ended loop or a recursive query, or sleeps."""
    body = routine.source or routine.definition
    return _counting(body, is_plpgsql=routine.language == "plpgsql") != body


def run_counting_steps(session: Session, sql: str, functions: Sequence[str]) -> Reply | None:
    """None if it ran out of steps. The caller's transaction has to be rolled back afterwards."""
    session.execute("SET LOCAL rehearsal.steps = 0")
    # If our edit does not compile, the function stays as it is.
    session.execute("SET LOCAL check_function_bodies = on")
    # This database's own definitions are read, since they may be patched ones.
    for source, definition, language in session.execute(_DEFINITIONS, [json.dumps(functions)]):
        assert definition
        head, body, tail = definition.rpartition(source or definition)  # BEGIN ATOMIC has no source
        session.attempt(head + _counting(body, is_plpgsql=language == "plpgsql") + tail)
    session.execute("SET LOCAL check_function_bodies = off")
    reply = session.run(sql)
    if reply.failure:
        return None if reply.failure.message == _OUT_OF_STEPS else reply
    if reply.truncated:  # it was cancelled, so nothing more can be asked
        return reply
    # The function may have reset every setting.
    steps = session.value("SELECT pg_catalog.current_setting('rehearsal.steps')")
    return None if int(steps or 0) > MAX_STEPS else reply


@lru_cache(4096)
def _counting(body: str, *, is_plpgsql: bool) -> str:
    tokens = tokenize(body)
    keys = [token.key for token in tokens] + [""]
    edits = []
    for index, token in enumerate(tokens):
        if is_plpgsql and token.key == "loop" and _opens_a_loop(keys, index):
            if not _is_over_rows(body, tokens, index):
                edits.append(Edit(token.end, token.end, _IN_A_LOOP))
        elif token.key in _SLEEPS and keys[index + 1] == "(":
            edits.append(Edit(token.start, tokens[closing(tokens, index + 1)].end, "pg_sleep(0)"))
        elif token.key == "recursive":
            for term in _recursive_terms(tokens, index):
                edits.append(Edit(term[0].start, term[0].start, "("))
                edits.append(Edit(term[-1].end, term[-1].end, _IN_A_RECURSION))
    return apply_edits(body, edits)


def _opens_a_loop(keys: list[str], index: int) -> bool:
    """Unlike END LOOP, and a column of that name. A CASE may end just before a loop's body."""
    ends_a_loop = keys[index - 1] == "end" and keys[index - 2] in (";", "loop")
    return not ends_a_loop and keys[index - 1] not in (".", "as")


def _is_over_rows(body: str, tokens: Sequence[Token], loop: int) -> bool:
    """A loop over a query's rows or an array's elements ends by itself, unlike FOR i IN 1..n."""
    start = loop
    while start and tokens[start - 1].key not in (";", "loop"):
        start -= 1
    keys = {token.key for token in tokens[start:loop]}
    is_counted = ".." in body[tokens[start].start : tokens[loop].start]
    return bool(keys & {"for", "foreach"}) and "while" not in keys and not is_counted


def _recursive_terms(tokens: Sequence[Token], recursive: int) -> Iterator[Sequence[Token]]:
    """What follows the last UNION in each query of one WITH RECURSIVE."""
    index = recursive + 1
    while index < len(tokens) and tokens[index].key not in (";", ")", "select"):
        if tokens[index].key != "(":
            index += 1
            continue
        end = closing(tokens, index)
        *others, term = split_at(tokens[index + 1 : end], "union") or [[]]
        if others and term and term[0].key in ("all", "distinct"):
            term = term[1:]
        has_own_limit = any(t.key in ("limit", "fetch", "order") for _, t in top_level(term))
        if others and term and not has_own_limit:
            yield term
        index = end + 1
