"""Files among the queries that may use the table in a way that was not read."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.sql.queries.in_code import SourceFile
from rehearsal_pipeline.sql.queries.templates import included_files
from rehearsal_pipeline.stages.evidence.gaps import many_missing, missing
from rehearsal_pipeline.stages.evidence.queries.query_files import QueryFiles

MAX_SEARCHED_BYTES = 64 * MIB
MAX_NAMED = 5
_PACKED_SUFFIXES = (".gz", ".tgz", ".zip", ".bz2", ".xz", ".zst", ".7z", ".lz4", ".jar", ".xlsx")
# These use the table's name for all kinds of things: routes, labels, query files.
_DATA_SUFFIXES = (
    *(".yaml", ".yml", ".toml", ".ini", ".cfg", ".json"),
    *(".html", ".proto", ".graphql", ".hbs", ".fga", ".rego", ".example"),
    *("makefile", "dockerfile", "codeowners"),
)
# What comes before a table's name in SQL, and in the settings of a tool that reads the table.
_AS_TABLE = (
    r"(?:\bselect\b[^;]{0,2000}?\bfrom|\bdelete\s+from|\bjoin|\b(?:insert|merge)\s+into"
    r"|\btruncate|\bupdate(?=\s+\S+\s+(?:\w+\s+){0,2}set\b)|tables?(?:\W{0,20}_?name)?)"
    r"\W{1,20}(?:\w+\W?\.\W?)?"
)
_PIECE_OF_SQL = re.compile(
    r"""\b(?:SELECT|FROM|JOIN|WHERE|AND|OR|SET|BY|ON|RETURNING|ASC|DESC|TABLE|INTO|UPDATE)\b
    |(?i:\A\W*(?:where|and|or|from|set|(?:order|group)\ by|(?:\w+\ ){0,2}join)\s
        |\bis\ (?:not\ )?null
        |\w\ (?:asc|desc)\b|\bselect\b.*\bfrom\b
        |(?:[=<>]|\b(?:i?like|in|any))\ ?\(?(?:\$|\?|[:@][a-z])|\ [=<>]+\ (?:%[s(]|\W?\Z))""",
    re.VERBOSE | re.DOTALL,
)
_AFTER_A_PIECE = re.compile(r"""f?["'`]+\s*(?:[$#]?\{|%[sv])""")
_TAKES_A_TABLE = re.compile(
    r"(?i)table|from|into|(?<!path\.)join(?!path)|select|insert|update|delete|copy|identifier"
    r"|knex|\bdb\b|sql|query"
)
# Line breaks and quotes as code and JSON spell them, and a terminal's colours.
_ESCAPE = re.compile(r"\\[nrt]|(?:\x1b|\\e|\\u001b)\[[\d;]*m|\\u00[0-9a-fA-F]{2}")
_WRITES = re.compile(
    r"(?i)delete|destroy|remove|update|upsert|save|truncate|create|insert|add|new\b"
)
_PLURAL = re.compile(r"(?:ies|es|s)\Z")
_SQL_WORDS = re.compile(r"\bselect\s[^;<\n]*\sfrom\s|\binsert\s+into\s|\supdate\s+\S+\s+set\s")
_VERB = re.compile(r"\b(?:select|insert|update|delete|merge|copy|call|truncate|join)\b")
# As in f"SELECT total FROM {table}", or "... FROM " + table.
_BUILT_NAME = re.compile(
    r"""\b(?:from|join|into|update)\s+(?:[\w"]+\.)?"?(?:[{%$#]|["'`]\s*[+.|,])"""
)


def unread_files(files: QueryFiles, reach: Reach) -> list[Gap]:
    """Only their names are reported, since a log's lines contain values."""
    table = reach.target.table_in_words
    others = [
        message("gap_file_not_sql", path=name, table=table)
        for name, path in sorted(files.unread.items())
        if name not in files.code
        and name not in files.logs
        and _may_use_table(path, files.unread_bytes.get(name), reach)
    ]
    with_orm = {file.language.name for file in files.code.values() if file.uses_orm}
    with_sql = {file.language.name for file in files.code.values() if file.statements}
    code = [
        name
        for name, file in sorted(files.code.items())
        if _code_may_use_table(
            file, reach, file.language.name in with_orm, file.language.name in with_sql
        )
    ]
    gaps = many_missing(
        "file_not_read", others, lambda more: message("gap_more_files", files=more, table=table)
    )
    if code:  # with an ORM they are many, so the likeliest are named
        code.sort(key=lambda name: not _names_model(files.code[name].text, reach))
        text = message("gap_code_not_read", path=first_few(code, MAX_NAMED), table=table)
        gaps.append(missing("file_not_read", text))
    return gaps


def missing_includes(queries: Sequence[Consumer]) -> Iterator[Gap]:
    """An included file that is among the queries is judged by itself."""
    given = {PurePath(query.path or "").name for query in queries}
    for query in queries:
        if "\\i" not in query.definition and "{%" not in query.definition:
            continue
        # The name in the include is left out of the gap, since it may be a machine's path.
        if any(PurePath(name).name not in given for name in included_files(query.definition)):
            yield missing("file_not_read", message("gap_include_not_read", path=query.path))


def _may_use_table(path: Path, content: bytes | None, reach: Reach) -> bool:
    """`content` is the file's, if it is still in memory."""
    if path.suffix.lower() in _PACKED_SUFFIXES:
        return True
    if content is None:
        try:
            if path.stat().st_size > MAX_SEARCHED_BYTES:
                return True
            content = path.read_bytes()
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    # It is only searched for names. Without its zero bytes, UTF-16 shows them too.
    written = content.replace(b"\0", b"").decode(errors="replace")
    if not _is_worth_a_look(written, reach):
        return False
    written = _ESCAPE.sub(" ", written)
    text, tables = written.lower(), reach.read_names | reach.written_names
    verb = _VERB
    if path.name.lower().endswith(_DATA_SUFFIXES):
        verb = _SQL_WORDS
        if _names_any(text, {table.qualified for table in reach.changed_tables}):
            return True
        if _names_any(text, tables) and _names_any(text, tables, after=_AS_TABLE):
            return True
    elif _names_any(text, tables) or _names_model(written, reach):
        return True
    return _names_column(text, reach) and bool(_BUILT_NAME.search(text) and verb.search(text))


def _code_may_use_table(file: SourceFile, reach: Reach, has_orm: bool, has_sql: bool) -> bool:
    """Apart from its statements. The flags say what the code in its language was seen to use."""
    if not _is_worth_a_look(file.text, reach):
        return False
    tables, rest = reach.read_names | reach.written_names, file.remainder
    names_column = bool(reach.target.old) and _names_column(file.text.lower(), reach)
    if has_orm or (names_column and not has_sql):
        code = _ESCAPE.sub(" ", rest.code)
        statements = " ".join(statement.sql for statement in file.statements)  # JPQL names classes
        # A table on which only writes are in reach matters only to code that writes.
        named = (
            tables
            if _WRITES.search(code)
            else reach.read_names | {t.name for t in reach.changed_tables}
        )
        if _names_any(code.lower(), named) or _names_model(f"{code} {statements}", reach):
            return True
    # A piece that names no table is for one of the file's statements, unless it follows another's.
    is_near = not file.statements or any(reach.reaches_query(s.sql) for s in file.statements)
    for written, lead in rest.strings:
        text = _ESCAPE.sub(" ", written)
        lowered = text.lower()
        is_piece = lead.endswith("sql") or bool(_PIECE_OF_SQL.search(text))
        if _names_any(lowered, tables):
            is_bare = re.fullmatch(r"\W*[\w.\"\\]+(?: (?:as )?\w{1,3})?\W*", lowered)
            taker = re.sub(r".*= (?=.*\()", "", lead)  # the call, and not what keeps its result
            if is_piece or (is_bare and _TAKES_A_TABLE.search(taker)):
                return True
        is_placed = is_near or lead.rstrip().endswith("+") or _AFTER_A_PIECE.match(text)
        if is_piece and is_placed and names_column and _names_column(lowered, reach):
            return True
    return False


def _is_worth_a_look(text: str, reach: Reach) -> bool:
    """This quick test clears most files."""
    names = reach.read_names | reach.written_names | {reach.target.old}
    names |= {table.name.partition("_")[2] for table in reach.changed_tables}
    squeezed = text.lower().replace("_", "")
    stems = (_PLURAL.sub("", name.lower()).replace("_", "") or name for name in names if name)
    return any(stem in squeezed for stem in stems)


def _names_column(text: str, reach: Reach) -> bool:
    """A change that is not to one column is taken to be named everywhere."""
    target = reach.target
    return not target.old or _names_any(text, target.names | {target.old.replace("_", "")})


def _names_model(code: str, reach: Reach) -> bool:
    """Whether it has the class that an ORM would map to the table, and may use the column."""
    names_column = _names_column(code.lower(), reach)
    for table in reach.changed_tables:
        model = _model_of(table.name)
        if re.search(rf"\bclass {model} < \S*Record", code):  # which has each column, unnamed
            return True
        if names_column and re.search(model, code):
            return True
        # Django puts the app's name first.
        classes = re.findall(r"\bclass (\w+)\(", code) if names_column and "models" in code else ()
        if any(table.name.endswith(f"_{name.lower()}") for name in classes):
            return True
    return False


def _model_of(table: str) -> str:
    """A pattern for the class that an ORM would map to a table, as `OrderItem` to order_items."""
    stem = _PLURAL.sub("", table)
    name = "".join(word[:1].upper() + word[1:] for word in stem.split("_"))
    return rf"\b{re.escape(name)}(?:y|e|ies|es|s)?\b(?!\s+[Bb]y\b)"


def _names_any(text: str, names: set[str], after: str = "") -> bool:
    present = [re.escape(name.lower()) for name in names if name.lower() in text]
    return bool(present and re.search(rf"{after}(?<!\w)(?:{'|'.join(present)})(?!\w)", text))
