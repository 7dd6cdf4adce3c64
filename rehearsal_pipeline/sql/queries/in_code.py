"""The SQL statements in a program's source, and what is left of the source without them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.queries import code_nodes as nodes
from rehearsal_pipeline.sql.queries.code_nodes import end, inside, start
from rehearsal_pipeline.sql.queries.code_strings import ANY_SQL, CLOSE, VALUE, Strings, Text
from rehearsal_pipeline.sql.queries.languages import Language
from rehearsal_pipeline.sql.queries.named import name_in, with_one_row
from rehearsal_pipeline.sql.queries.recognize import is_all_sql

if TYPE_CHECKING:
    from ast_grep_py import SgNode

# Most files have none of these, and need not be parsed.
_MAY_HAVE_SQL = re.compile(
    r"(?:[\"'`({]|\\n|\n)[ \t]*(?:select|insert|update|delete|merge|call|copy|truncate|refresh"
    r"|explain|declare|create|lock|with)(?:\s|\\|[\"'`]\s*[+,])"
)
_HOLE = re.compile(rf"(\$?)([{ANY_SQL}{VALUE}])(\w*){CLOSE}")
_LEADING_HOLES = re.compile(rf"(?:\s*{ANY_SQL}\w*{CLOSE})+")
_EXTENDING = re.compile(
    rf"(?is){ANY_SQL}(?:q|query|sql|stmt|statement|base)\w*{CLOSE}"
    rf"\s+(?:(?:order|group) by|where|and)\s+{ANY_SQL}"
)
_STATEMENT = re.compile(
    r"""(?:\s|\(|--[^\n]*\n|/\*.*?\*/|begin\s*;|set\s[^;]*;)*+
    (?=(?P<verb>\w+))
    (?: select\b.*?(?:\bfrom\b|\w\() | (?:insert|merge)\s+into\s | delete\s+from\s
      | update\s+\S+(?:\s+\S+){0,3}?\s+(?:set\b|\$\{) | call\s+[\w."]+\s*\(
      | with\s+(?:recursive\s+)?\S+\s*(?:\([^()]*\)\s*)?as\s*(?:not\s+)?(?:materialized\s*)?\(
      | copy\s.*?\b(?:from\s+stdin|to\s+stdout)\b | refresh\s+materialized\s
      | (?-i:TRUNCATE)\s | (?:truncate|lock)\s+table\s
      | (?:explain|declare|create\s+temp\w*\s+table)\s.*?\bselect\b )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# "Select a plan from the list" is valid SQL, and has none of these.
_NO_PROSE = re.compile(r"(?i)[*=]|\$\d|\w_\w|\w\(|\b(?:where|join|order by|values)\b")
_ELLIPSIS = re.compile(r"\A[^'/-]*\s\.\.\.")  # a message that names a statement
_TEMPLATE_MARK = re.compile(r"[{<]|%s")
_UNFILLED = re.compile(r"'(?:[^']|'')*'|%(?:\[\d+\])?([sdv])\b")
_PGTYPED = re.compile(r"(?i)\b(in|values)(\s+)\$\$?([a-z_]\w*)!?(?:\(([\w!,\s]+)\))?")


@dataclass(frozen=True)
class CodeStatement:
    name: str  # of the function or the constant that has it
    lines: tuple[int, int]  # the first and the last
    sql: str  # with `${name}` for each part that is only known at run time
    is_built: bool  # from pieces, so the program may never send this very text
    reads_by_position: bool


@dataclass(frozen=True)
class Remainder:
    """What a file has besides its statements and its comments."""

    code: str
    strings: tuple[tuple[str, str], ...]  # each as it is written, with the code that leads up to it


@dataclass(frozen=True)
class _Found:
    node: "SgNode"
    sql: str
    strings: frozenset[int]
    is_whole: bool  # it parses
    has_holes: bool
    steps: "tuple[SgNode, ...]" = ()  # that put it together in a variable


class SourceFile:
    def __init__(self, text: str, language: Language) -> None:
        self.language = language
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        self.uses_orm = bool(language.orm.search(self.text))
        self.statements: list[CodeStatement] = []
        self._read: set[int] = set()  # where the literals of the statements start
        if _MAY_HAVE_SQL.search(self.text.lower()):
            try:
                reader = _Reader(self._parse(), language)
                found = reader.statements()
            except RecursionError:  # then all its strings are in the remainder
                return
            self.statements = list({f.sql: reader.described(f) for f in reversed(found)}.values())
            self.statements.sort(key=lambda statement: (statement.lines, statement.sql))
            self._read = {place for each in found for place in each.strings}

    def _parse(self) -> "SgNode":
        from ast_grep_py import SgRoot

        return SgRoot(self.text, self.language.grammar).root()

    @cached_property
    def remainder(self) -> Remainder:
        root, text = self._parse(), self.text
        heredocs = nodes.heredoc_bodies(root) if self.language.name == "Ruby" else {}
        gone = [*nodes.all_of(root, self.language.comments), *_tests_in(root, self.language)]
        in_tests = [range(start(node), end(node)) for node in _tests_in(root, self.language)]
        strings = []
        for node in nodes.all_of(root, (*self.language.strings, "ERROR")):
            body, at = heredocs.get(start(node), node), start(node)
            if (at in self._read and node.kind() != "ERROR") or _is_docstring(node):
                gone.append(body)
            elif not any(at in test for test in in_tests) and not _ELLIPSIS.search(body.text()):
                strings.append((body.text(), text[max(at - 60, 0) : at].rpartition("\n")[2]))
        edits, done = [], 0
        for first, last in sorted((start(node), end(node)) for node in gone):
            if first >= done:
                edits.append(Edit(first, done := last, " "))
        return Remainder(apply_edits(text, edits), tuple(strings))


class _Reader:
    def __init__(self, root: "SgNode", language: Language) -> None:
        self._root, self._language = root, language
        self._strings = Strings(root, language)
        self._literals = {start(node): node for node in nodes.all_of(root, language.strings)}

    def statements(self) -> list[_Found]:
        tests = [range(start(node), end(node)) for node in _tests_in(self._root, self._language)]
        candidates = (*self._in_variables(), *self._in_expressions())
        found = [each for each in candidates if not any(start(each.node) in t for t in tests)]
        sharing: dict[int, list[_Found]] = {}
        for each in found:
            for place in each.strings:
                sharing.setdefault(place, []).append(each)
        return [
            each
            for each in found
            if not any(_is_part_of(each, other) for other in sharing[min(each.strings)])
        ]

    def _in_expressions(self) -> Iterator[_Found]:
        language = self._language
        for node in nodes.all_of(
            self._root, (*language.strings, *language.operations, *language.calls)
        ):
            parent = node.parent()
            is_operand = parent and nodes.operator(parent) == nodes.operator(node) == "+"
            if not (is_operand or _is_docstring(node)):
                yield from filter(None, (self._found(node, t) for t in self._strings.of(node)))

    def _in_variables(self) -> Iterator[_Found]:
        """What each variable holds when the last piece has been added."""
        for steps in self._strings.variables.steps.values():
            first = steps[0]
            for index, step in enumerate(steps):
                if not step.appends:
                    first = step
                elif index + 1 == len(steps) or not steps[index + 1].appends:
                    pairs = zip(first.branches, step.branches, strict=False)
                    use = tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
                    texts = self._strings.after(steps[: index + 1], use)
                    taken = tuple(each.node for each in steps[: index + 1])
                    yield from filter(None, (self._found(first.node, t, taken) for t in texts))

    def _found(self, node: "SgNode", text: Text, steps: "tuple[SgNode, ...]" = ()) -> _Found | None:
        if not text.strings:
            return None
        content = text.content
        if leading := _LEADING_HOLES.match(content):  # there it would make it any statement at all
            content = f"{content[leading.end() :]} {leading[0]}"
        sql = _with_placeholders(content)
        opening = _STATEMENT.match(sql)
        if not opening or _ELLIPSIS.search(sql):
            return None
        sql = self._in_plain_sql(sql)
        is_whole, verb = is_all_sql(sql), opening["verb"]
        has_holes = ANY_SQL in content
        is_plausible = verb.islower() and (is_whole or has_holes)
        if not (verb.isupper() or is_plausible or _NO_PROSE.search(sql)):
            return None
        if not (is_whole or _TEMPLATE_MARK.search(sql)) or self._extends_statements:
            sql += "\n${rest}"
        return _Found(node, sql, text.strings, is_whole, has_holes, steps)

    @cached_property
    def _extends_statements(self) -> bool:
        """Whether a function adds any clause to a statement that it is given, as for paging."""
        language = self._language
        expressions = nodes.all_of(self._root, (*language.strings, *language.operations))
        texts = (text.content for node in expressions for text in self._strings.of(node))
        return any(map(_EXTENDING.match, texts))

    def _in_plain_sql(self, sql: str) -> str:
        if self._language.name == "JavaScript":
            sql = _PGTYPED.sub(_spelled_out, sql)
        if self._language.name != "Python":  # whose drivers alone take %s for a value
            sql = _UNFILLED.sub(lambda m: f"${{text{m.start()}}}" if m[1] else m[0], sql)
        return with_one_row(sql)

    def described(self, found: _Found) -> CodeStatement:
        literals = (self._literals[place] for place in sorted(found.strings))
        own = next((node for node in literals if start(node) >= start(found.node)), found.node)
        own = own if found.steps or end(own) <= end(found.node) else found.node
        lines = self._strings.heredocs.get(start(own), own).range()
        first, last = lines.start.line + 1, lines.end.line + 1
        sql = found.sql.strip()
        is_built = found.has_holes or len(found.strings) > 1 or not found.is_whole
        first = min(first + found.sql[: found.sql.index(sql)].count("\n"), last)
        name, function = self._place(found.node)
        return CodeStatement(
            name_in(sql) or name,
            (first, first if len(found.strings) > 1 else last),
            sql,
            is_built,
            "*" in sql and bool(self._language.by_position.search(function.text())),
        )

    def _place(self, node: "SgNode") -> tuple[str, "SgNode"]:
        """Its name, and the code that may read its rows."""
        language, name = self._language, ""
        targets = {kind: field for kind, field, _ in language.declarations + language.assignments}
        for outer in (node, *node.ancestors()):
            if outer.kind() in language.scopes and (named := outer.field("name")):
                if outer.kind().startswith(("class", "module")):
                    name = name or named.text()
                    break
                # Go's rows are often scanned by a helper.
                return named.text(), self._root if language.name == "Go" else outer
            if outer.kind() in targets and (named := outer.field(targets[outer.kind()])):
                name = named.text()
        words = re.findall(r"\w+", name)
        return words[-1] if words else "sql", self._root


def _is_part_of(part: _Found, whole: _Found) -> bool:
    """Whether it is only a stage on the way to the other. A constant may be sent by itself too."""
    if part.steps or part.node is whole.node or not part.strings <= whole.strings:
        return False
    first, last = start(part.node), end(part.node)
    if any(start(node) <= first and last <= end(node) for node in whole.steps or [whole.node]):
        return True
    is_template = "string" in part.node.kind() and "string" not in whole.node.kind()
    return not (part.is_whole or part.has_holes) and (is_template or part.strings < whole.strings)


def _with_placeholders(content: str) -> str:
    """Each gets a name of its own, since PostgreSQL gives a parameter one type."""
    uses: Counter[str] = Counter()

    def placeholder(hole: re.Match[str]) -> str:
        uses[hole[3]] += 1
        name = hole[3] if uses[hole[3]] == 1 else f"{hole[3]}_{uses[hole[3]]}"
        is_quoted = content.count("'", 0, hole.start()) % 2
        is_joined = content[hole.start() - 1 : hole.start()].replace("_", "a").isalnum()
        # As in "$" + n, which numbers a parameter.
        is_value = hole[1] or (hole[2] == VALUE and not is_joined)
        return f":{name}" if is_value and not is_quoted else f"${{{name}}}"

    return _HOLE.sub(placeholder, content)


def _spelled_out(found: re.Match[str]) -> str:
    """PgTyped's `$$ids`, `$user(name, age)` and `$$users(name, age)`."""
    keyword, space, name, fields = found.groups()
    if not fields:
        return f"{keyword}{space}:{name}"
    row = ", ".join(f":{name}_{field}" for field in re.findall(r"\w+", fields))
    return f"{keyword}{space}(({row}))" if keyword.lower() == "in" else f"{keyword}{space}({row})"


def _is_docstring(node: "SgNode") -> bool:
    parent = node.parent() if node.kind() == "string" else None
    return parent is not None and parent.kind() == "expression_statement" and not inside(parent)[1:]


def _tests_in(root: "SgNode", language: Language) -> Iterator["SgNode"]:
    """Rust keeps unit tests in the file that they test."""
    for module in nodes.all_of(root, ["mod_item"]) if language.name == "Rust" else ():
        if (attribute := module.prev()) and attribute.text() == "#[cfg(test)]":
            yield module
