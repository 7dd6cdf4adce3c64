"""Where a log has a parameter, and PostgreSQL's grammar takes only a constant."""

from collections.abc import Sequence

import postgast
from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.tokens import Token, tokenize

_TYPES = frozenset(
    """interval date time timestamp timestamptz uuid numeric decimal dec integer int bigint smallint
    real float boolean text varchar char character nchar bit json jsonb inet cidr bytea point xml
    name""".split()  # noqa: SIM905
)
# Their paths and forms are no arguments of a function in PostgreSQL's tree.
WITH_STAND_INS = frozenset(
    {"json_table", "json_value", "json_query", "json_exists", "normalize", "normalized"}
)
_SECOND_WORDS = ("precision", "varying")


def stand_in(before: Sequence[Token], after: str, bracket: str) -> str | None:
    """A constant for the lost one. `bracket` is the word before the innermost open bracket."""
    keys = ["", "", "", "", *(token.key for token in before[-4:])]
    if keys[-2:] == ["extract", "("]:
        return "epoch"  # the field that every type has
    if after == "normalized" or (bracket, keys[-1], after) == ("normalize", ",", ")"):
        return "NFC"
    if (bracket, keys[-1]) == ("columns", "path") or (
        (bracket, keys[-1]) == ("json_table", ",") and after in ("columns", "passing", "as")
    ):
        return "'$'"
    if keys[-1] == "default" and after == "on":  # DEFAULT 0 ON EMPTY
        return "NULL"
    if (keys[-3], keys[-1], after) == ("set", "to", "default"):  # CYCLE's marks
        return "'Y'"
    return "'N'" if (keys[-3], keys[-1], after) == ("to", "default", "using") else None


def has_lost_constants(sql: str) -> bool:
    """Whether a field, a path or a form in it may be one that `stand_in` makes up."""
    tokens = tokenize(sql)
    keys = [token.name or ("$" if token.kind == "parameter" else token.key) for token in tokens]
    has_field = ("extract", "(", "$") in zip(keys, keys[1:], keys[2:], strict=False)
    return has_field or ("$" in keys and not WITH_STAND_INS.isdisjoint(keys))


def start_of_type(before: Sequence[Token], *, is_logged: bool) -> int | None:
    """Where the name of a type starts, if the tokens end in one, as they do in `date $1`.

    A server's own `$1` may follow any type. Other placeholders count only after the usual ones.
    """
    keys = ["", "", "", "", *(token.key for token in before[-12:])]
    tokens = [None, None, None, None, *before[-12:]]
    at = len(keys) - 1
    if keys[at - 2 : at + 1] in (["with", "time", "zone"], ["without", "time", "zone"]):
        at -= 3
    if keys[at] == ")":  # as in numeric(10, 2)
        at -= 1
        while keys[at].isdecimal() or keys[at] == ",":
            at -= 1
        if keys[at] != "(" or keys[at - 1] not in {*_TYPES, *_SECOND_WORDS}:
            return None
        at -= 1
    if keys[at] in _SECOND_WORDS:
        at -= 1
    elif keys[at] not in _TYPES and not (is_logged and _is_no_keyword(tokens[at])):
        return None
    first = tokens[at - 2 if keys[at - 1] == "." else at]
    return first.start if first else None


def _is_no_keyword(token: Token | None) -> bool:
    if token is None or token.kind != "word":
        return token is not None and token.kind == "quoted"
    return bool(postgast.scan(token.text).tokens[0].keyword_kind == pb.NO_KEYWORD)
