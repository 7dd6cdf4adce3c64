"""Take passwords out of text, and leave the SQL around them meaning what it did.

`password = x` is a secret in a connection string and a comparison in SQL, and a string may hold
either. So each string is read as its value, at any depth, and the neighbours of the word decide.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rehearsal_pipeline.sql.code.strings import HOLE, Span, built_strings, content_of
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.tokens import Token, tokenize

MASK = "REDACTED_BY_REHEARSAL"
_MAX_DEPTH = 8  # of strings within strings
_NEARBY = 400  # characters in which a neighbour is looked for

_SECRET_NAME = r"(?:password|passwd|pwd|secret|token|(?:api|access|private|client|server)_?key)"
_MAY_HOLD_SECRET = re.compile(
    r"pass|pwd|secret|token|gen_salt|key['\s]*=|:/|@tcp|@//|bearer|api_?key|\\set", re.IGNORECASE
)
_KEY = re.compile(rf"(?<!\w)(?P<name>\w*{_SECRET_NAME})(?P<equals>\s*=(?!>)\s*)", re.IGNORECASE)
_PASSWORD_KEY = re.compile(r"(ssl)?password|pwd", re.IGNORECASE)
_QUOTED = r"'(?P<quoted>(?:[^'\\]|\\.|'')*)'?"
_LIBPQ_VALUE = re.compile(rf"""{_QUOTED}|"(?P<double>[^"\n]*)"|(?:[^\s\\]|\\.)+""", re.DOTALL)
_URL_VALUE = re.compile(r"[^\s&]+")
_ODBC_VALUE = re.compile(r"\{(?P<quoted>(?:[^}]|\}\})*)\}|[^;\n]+")
# A URL that was taken for a path has lost a slash.
_IN_URL = re.compile(
    rf"""://?[^\s:/"',]*:(?![\d{HOLE}]+[/?"',])([^\s@]{{1,{_NEARBY}}}(?:@[^\s@/?,"']*)*)@"""
)

# These are no SQL, so they can be taken at their word.
_IN_OTHER_NOTATIONS = re.compile(
    rf"""(?ix) \\?"\w*{_SECRET_NAME}\\?" \s*:\s* \\?" (?P<json>[^"\\\n]+)
    | \bbearer[ ] (?P<bearer>(?=[\w.~+/=-]*[\d_.-]\w|[A-Z]{{2}})[\w.~+/=-]{{6,}})
    | \b\w+: (?P<go>[^\s@'"]{{1,{_NEARBY}}}) @tcp\(
    | \b\w+/ (?P<oracle>[^\s@'"/]{{1,{_NEARBY}}}) @//
    | ^[ \t]*\\set[ \t]+(?:pw|\w*{_SECRET_NAME})[ \t]+'? (?P<psql>[^'`:\s][^'\r\n]*)""",
    re.MULTILINE,
)
_SETTING_NAME = re.compile(rf"(?i)[\w.]*{_SECRET_NAME}")

# In SQL, a comma or a keyword parts two comparisons. In a connection string, only a space does.
_OTHER_KEY = (
    r"(?:host|hostaddr|port|dbname|user|password|passfile|service|options|replication|keepalives"
    r"|(?:ssl|gss|krb|require)\w+|\w+_\w+)\s*="
)
_AFTER_PAIR = re.compile(
    rf"(?<!\w){_OTHER_KEY}\s*(?:'(?:[^'\\]|\\.)*'\s*|(?:\{{\{{.*?\}}\}}|[^\s()]*[^\s,;()])\s+)\Z",
    re.IGNORECASE,
)
_BEFORE_PAIR = re.compile(rf"(?<![,;)])\s+{_OTHER_KEY}", re.IGNORECASE)
_AFTER_ODBC_PAIR = re.compile(
    r"\b(?:(?:server|(?-i:Host)|driver|dsn|uid|user id|username|data source)=[^\n]*; ?"
    r"|\w+=[^\s;]*;)\Z",
    re.IGNORECASE,
)
_LINE_COMMENT = re.compile(r"\s--.*\n")
_MENTIONS_CONNECTION = re.compile(r"dblink|conn|dsn|\b(?:host|dbname)\s*=", re.IGNORECASE)
# What a program, a template or SQL fills in later.
_NO_VALUE = re.compile(
    rf"(?:\$\d+|%(?:\d+\$|\(\w+\))?[sIL]?|\?|null|default|{HOLE}+)[,;)]*\Z|\{{[{{%]|\$\{{",
    re.IGNORECASE,
)
_CALL = re.compile(r"[a-z_.]+\(")
_SECRET_SETTING = re.compile(rf"DBT_ENV_SECRET.*|.*(?:{_SECRET_NAME}|_pass)", re.IGNORECASE)
_YAML_SECRET = re.compile(
    rf"""(?<![\w-])[\w-]*{_SECRET_NAME}["']?:[ \t]+
    (?:"(?P<double>(?:[^"\\\n]|\\.)+)"|'(?P<quoted>(?:[^'\n]|'')+)'|(?P<plain>[^\s"'\[{{|>&*!\#]\S*?))
    (?=[ \t]*(?:[,}}]\s|\}}|[ \t]\#|\r?$))""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def without_secrets(text: str) -> str:
    """Mask the passwords in SQL, or in prose or a template that may quote some."""
    return _masked(text, _secrets(text))


def is_masked(sql: str) -> bool:
    return MASK in without_secrets(sql)


def setting_without_secrets(name: str, value: str) -> str:
    if value and _SECRET_SETTING.fullmatch(name):
        return MASK
    return _masked(value, _secrets(value, depth=1))


def yaml_without_secrets(text: str) -> str:
    """Mask the passwords in YAML, also the values of keys such as `password`."""
    spans = (
        _content(match)
        for match in _YAML_SECRET.finditer(text)
        if "{{" not in match[0] and match["plain"] not in ("true", "false", "null")
    )
    return without_secrets(_masked(text, spans))


def _masked(text: str, spans: Iterator[Span]) -> str:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end:
            joined.append((start, end))
    # Findings name lines, so the line breaks stay.
    edits = (Edit(start, end, re.sub(r"[^\r\n]+", MASK, text[start:end])) for start, end in joined)
    return apply_edits(text, edits)


def _secrets(text: str, depth: int = 0, *, connects: bool = False) -> Iterator[Span]:
    """`depth`: how many strings the text lies in. `connects`: the code around it has to do so."""
    if not _MAY_HOLD_SECRET.search(text):
        return
    tokens = tokenize(text) if depth < _MAX_DEPTH else []
    connects = connects or bool(_MENTIONS_CONNECTION.search(text))
    yield from _spelled_out(text, tokens, is_value=depth > 0, connects=connects)
    for found in _IN_OTHER_NOTATIONS.finditer(text):
        if not _NO_VALUE.match(found[found.lastgroup or 0]):
            yield _content(found)
    yield from _assigned(tokens)
    for word, literal in pairwise(tokens):  # of a role or a user mapping
        is_option = word.name in ("password", "sslpassword", "secret") and literal.kind == "string"
        if is_option and (word.end < literal.start or len(literal.text.split()) == 1):
            yield content_of(literal)
    for built in built_strings(tokens):
        for start, end in _secrets(built.text, depth + 1, connects=connects):
            yield from filter(None, built.places[start:end])


def _assigned(tokens: Sequence[Token]) -> Iterator[Span]:
    """Secrets given as in `db_password text := '...'`, `SET app.password = '...'`,
    `set_config('app.password', '...', false)` or `crypt('...', gen_salt('bf'))`."""
    for index, literal in enumerate(tokens):
        before = tokens[max(index - 4, 0) : index]
        if literal.kind != "string" or not before or _NO_VALUE.match(literal.value):
            continue
        names = []
        if before[-1].key == ":=":
            names = [token.name or "" for token in before[-3:-1]]
        elif len(before) == 4 and before[0].key == "set_config":
            names = [before[2].value]
        elif before[-1].key in ("=", "to"):
            names = _custom_setting(tokens[max(index - 8, 0) : index - 1])
        following = [token.key for token in tokens[index + 1 : index + 5]]
        is_hashed = [t.key for t in before[-2:]] == ["crypt", "("] and "gen_salt" in following
        if is_hashed or any(map(_SETTING_NAME.fullmatch, names)):
            yield content_of(literal)


def _custom_setting(tokens: Sequence[Token]) -> list[str]:
    """The name that they end in, after SET. Unlike a column's in an UPDATE, it has a dot."""
    starts = [i for i, token in enumerate(tokens) if token.key in ("set", "local", "session")]
    name = "".join(token.name or token.key for token in tokens[starts[-1] + 1 :]) if starts else ""
    return [name] if "." in name else []


def _spelled_out(
    text: str, tokens: Sequence[Token], *, is_value: bool, connects: bool
) -> Iterator[Span]:
    """The secrets that are not inside one of the text's strings."""
    starts = [token.start for token in tokens]

    def token_at(position: int) -> Token | None:
        index = bisect_right(starts, position) - 1
        return tokens[index] if index >= 0 and position < tokens[index].end else None

    for url in _IN_URL.finditer(text):
        holder = token_at(url.start())
        if not (holder and holder.kind == "string") and not _NO_VALUE.match(url[1]):
            yield url.span(1)
    for key in _KEY.finditer(text):
        holder, end = token_at(key.start()), len(text)
        # No token holds a comment, and nothing in a comment has a meaning to keep.
        is_prose = holder is None or holder.key == "/*"
        if holder is None:
            end = _end_of_comment(text, key.start(), starts)
        elif holder.kind == "string":
            # An apostrophe in prose seems to open a string, which the value's own quote closes.
            if not (holder.end == key.end() + 1 and text[holder.end : holder.end + 1].isalnum()):
                continue
            is_prose = True
        elif holder.kind == "quoted" and holder.end > key.end() + 1:  # YAML's or Jinja's string
            end, is_prose = holder.end - 1, True
        begins_value = is_value and not text[: key.start()].rpartition(HOLE)[2].strip()
        is_alone = is_prose or (begins_value and (connects or key["equals"] == "="))
        if found := _value_of(key, text, end, is_alone=is_alone):
            yield found


def _end_of_comment(text: str, position: int, starts: list[int]) -> int:
    following = bisect_right(starts, position)
    limit = starts[following] if following < len(starts) else len(text)
    edge = re.compile(r"\*/|[\r\n]").search(text, position, limit)
    return edge.start() if edge else limit


def _value_of(key: re.Match[str], text: str, end: int, *, is_alone: bool) -> Span | None:
    """`is_alone`: it stands where a password needs no other key beside it to be one."""
    before = text[max(key.start() - _NEARBY, 0) : key.start()]
    before = _LINE_COMMENT.split(before)[-1]
    is_tight = key["equals"] == "="
    is_password = bool(_PASSWORD_KEY.fullmatch(key["name"]))
    if is_tight and before.endswith(("?", "&")):
        value = _URL_VALUE.match(text, key.end(), end)
    elif (is_tight or key["name"].istitle()) and is_password and _AFTER_ODBC_PAIR.search(before):
        value = _ODBC_VALUE.match(text, key.end(), end)
    elif value := _LIBPQ_VALUE.match(text, key.end(), end):
        is_certain = (
            _AFTER_PAIR.search(before)
            or _BEFORE_PAIR.match(text, value.end(), end)
            or (is_tight and key["name"] == "PGPASSWORD")
        )
        if not (is_certain or (is_alone and is_password and not _CALL.match(value[0]))):
            return None
    if value is None:
        return None
    start, stop = _content(value)
    return None if _NO_VALUE.match(text[start:stop]) else (start, stop)


def _content(value: re.Match[str]) -> Span:
    """The span of a matched value, without its quotes."""
    return value.span(value.lastgroup or 0)
