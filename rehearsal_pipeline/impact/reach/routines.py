"""Function bodies and DO blocks, and the frame in which each piece of one is resolved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve.resolution import Context, VariableScope
from rehearsal_pipeline.sandbox.schema import Relation, Routine, Trigger
from rehearsal_pipeline.sql.code import dynamic, plpgsql
from rehearsal_pipeline.sql.code.plpgsql import Block, Body, Fragment, Guard, Variable
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.statements import (
    created_name,
    has_header,
    inner_query,
    prepares_session,
    returning_as_select,
    shows_labels,
)
from rehearsal_pipeline.sql.syntax import Unreadable
from rehearsal_pipeline.sql.tokens import opening, scan, tokenize, words

TRIGGER_TYPE = 2279
_CURSOR_TYPE = 1790
EXPRESSION_PREFIX = "SELECT "
_TRIGGER_VARIABLES = {
    **dict.fromkeys(("tg_name", "tg_table_name", "tg_table_schema", "tg_relname"), "name"),
    **dict.fromkeys(("tg_when", "tg_level", "tg_op"), "text"),
    "tg_relid": "oid",
    "tg_nargs": "integer",
    "tg_argv": "text[]",
}
_ALWAYS_THERE = {"found": "boolean", "sqlstate": "text", "sqlerrm": "text"}
_MAX_SHAPES = 8


@dataclass(frozen=True, eq=False)
class Code:
    """The body of a function, or a DO block."""

    name: str
    text: str  # the body, which the fragments' offsets count from
    body: Body | None  # None when it cannot be read
    routine: Routine | None = None

    @property
    def fragments(self) -> list[Fragment]:
        return self.body.fragments if self.body else []

    @property
    def is_bound(self) -> bool:
        """BEGIN ATOMIC bodies are stored resolved, and follow a rename."""
        return self.routine is not None and not self.routine.source

    @cached_property
    def creates(self) -> set[str]:
        """The tables and views that it makes with another's column names."""
        texts = [fragment.text for fragment in self.fragments if fragment.kind == "statement"]
        names = map(created_name, (*texts, *self.commands))
        return {name for name in names if name and dynamic.HOLE not in name}

    def shows_labels(self, fragment: Fragment, sql: str) -> bool:
        """Whether a statement's labels leave the body: in a cursor, a file or a lasting table."""
        if fragment.opens_cursor and self.routine:
            types = (self.routine.returns, *(a.type_oid for a in self.routine.arguments))
            return _CURSOR_TYPE in types
        return has_header(sql) or (opening(sql)[0] == "create" and shows_labels(sql))

    @cached_property
    def commands(self) -> list[str]:
        """What its dynamic SQL may be."""
        return self.commands_given({})

    def commands_given(self, known: Mapping[str, str]) -> list[str]:
        built = (fragment for fragment in self.fragments if fragment.kind == "dynamic")
        return [text for f in built for text in dynamic.commands(f, self.fragments, known)]


def read_block(name: str, text: str) -> Code:
    try:
        return Code(name, text, plpgsql.read_plpgsql(text, (Block(),)))
    except Unreadable:
        return Code(name, text, None)


def read_routine(routine: Routine, target: Target) -> Code:
    variables = []
    for number, argument in enumerate(routine.arguments, 1):
        type_name = argument.type
        if argument.is_polymorphic or type_name == "record":
            # Judge it for the call that matters: the one with a row of the table.
            row = target.table.quoted if target.old in words(routine.source) else "text"
            if "range" in type_name:
                type_name = "int4range"
            elif "array" in type_name.replace("nonarray", ""):
                type_name = f"{row}[]"
            else:
                type_name = row
        variables.append(Variable(f"${number}", type_name))
        if argument.name:
            variables.append(Variable(argument.name, f"ALIAS FOR ${number}"))
    scope = (Block(routine.name, variables),)
    text, body = routine.source, None
    try:
        if routine.language == "plpgsql":
            body = plpgsql.read_plpgsql(text, scope)
        elif routine.language == "sql":
            text = text or _atomic_body(routine.definition)
            body = plpgsql.read_sql_body(text, scope)
    except Unreadable:
        pass
    return Code(routine.qualified, text, body, routine)


def _atomic_body(definition: str) -> str:
    tokens = tokenize(definition)
    start = next(token for token in tokens if token.key in ("atomic", "return"))
    if start.key == "return":
        return EXPRESSION_PREFIX + definition[start.end :]
    return definition[start.end : tokens[-1].start]


def statement_of(fragment: Fragment) -> tuple[str, int]:
    """SQL that makes PostgreSQL resolve the fragment, and where that SQL starts in the body."""
    if fragment.kind == "statement":
        return fragment.text, fragment.start
    if fragment.kind == "declaration":
        return "SELECT NULL", fragment.start
    return EXPRESSION_PREFIX + fragment.text, fragment.start - len(EXPRESSION_PREFIX)


@dataclass(frozen=True)
class ScopeBuilder:
    """Builds frames for one body: its variables, with the shapes that earlier statements gave."""

    code: Code
    table: Relation | None  # that a trigger function is attached to
    trigger: Trigger | None
    always: frozenset[str]  # variables to declare whether or not a fragment names them
    role: str | None = None  # to resolve it as, where policies matter

    def contexts(self, fragment: Fragment) -> list[Context]:
        """The usual context, then one for each other statement that may have filled a record."""
        records = _names(" ".join(fragment.using) or fragment.text) & self._records(fragment)
        others = [step for name in sorted(records) for step in self._fillers(name, fragment)[1:]]
        return [self.context(fragment, filled_by=step) for step in (None, *others[:_MAX_SHAPES])]

    def _records(self, fragment: Fragment) -> set[str]:
        variables = (v for block in self._scope(fragment) for v in block.variables)
        return {variable.name for variable in variables if variable.type.lower() == "record"}

    def row_variables(self, fragment: Fragment, types: set[str]) -> set[str]:
        """The records, and the variables that are declared by one of these names."""
        names = self._records(fragment)
        for variable in (v for block in self._scope(fragment) for v in block.variables):
            if _names(variable.type) & (types | names):  # or as an alias of one
                names.add(variable.name)
        return names

    def _fillers(self, record: str, fragment: Fragment) -> list[Fragment]:
        """The steps whose row the record may hold when `fragment` runs, the likeliest first."""
        at = self.code.fragments.index(fragment)
        opposite = {Guard(guard.condition, not guard.holds) for guard in fragment.guards}
        fillers = []
        # Backwards, and then round the end, as a loop would come.
        for step in (*self.code.fragments[:at][::-1], *self.code.fragments[:at:-1]):
            if step.assigns == (record,) and not opposite & set(step.guards):
                fillers.append(step)
                if step.guards == fragment.guards[: len(step.guards)]:
                    break
        return fillers

    def context(
        self,
        fragment: Fragment,
        patched: Mapping[Fragment, str] = {},
        filled_by: Fragment | None = None,
    ) -> Context:
        earlier = self.code.fragments[: self.code.fragments.index(fragment)]
        # EXECUTE sees no variables but its arguments.
        is_dynamic = fragment.kind == "dynamic"
        needed = _names(" ".join(fragment.using)) if is_dynamic else _names(fragment.text)
        needed |= frozenset() if is_dynamic else self.always
        scope = self._scope(fragment)
        setup: list[str] = []
        pending = [(name, fragment) for name in sorted(needed & self._records(fragment))]
        for name, user in pending:  # one record may be filled from another
            chosen = [filled_by] if filled_by and filled_by.assigns == (name,) else []
            for step in (chosen or self._fillers(name, user))[:1]:
                source = step.source or step
                setup.insert(0, self._shaping(step, patched))
                used = _names(source.text) & self._records(source)
                pending += [(other, step) for other in sorted(used - needed)]
                needed |= _names(source.text)
                scope += tuple(block for block in source.scope if block not in scope)
        for variable in reversed([v for block in scope for v in block.variables]):
            if variable.name in needed:
                needed |= _names(variable.type)
        blocks = [
            _open_block(block.label, [v for v in block.variables if v.name in needed], patched)
            for block in scope
        ]
        if fragment.kind == "declaration":
            declared = patched.get(fragment, fragment.text)
            blocks.append(f"DECLARE rehearsal_declared {declared}; BEGIN")
        assert self.code.body
        conflict = "use_column" if is_dynamic else self.code.body.conflict
        head = "\n".join([f"#variable_conflict {conflict}", *blocks, *setup])
        routine = self.code.routine
        return Context(
            prelude=(*self._transition_tables(), *self._session_changes(earlier, patched)),
            search_path=routine.search_path if routine else None,
            role=self.role,
            frame=VariableScope(head, "END;" * len(blocks)),
        )

    def fills_record(self, fragment: Fragment) -> bool:
        steps = (f for f in self.code.fragments if fragment in (f, f.source))
        return fragment.kind == "statement" and any(
            step.assigns == (variable.name,) and variable.type.lower() == "record"
            for step in steps
            for block in step.scope
            for variable in block.variables
        )

    def _scope(self, fragment: Fragment) -> tuple[Block, ...]:
        implicit = dict(_ALWAYS_THERE) if self._is_plpgsql else {}
        if self.code.routine and self.code.routine.returns == TRIGGER_TYPE:
            row = self.table.quoted if self.table else "record"
            implicit |= _TRIGGER_VARIABLES | {"new": row, "old": row}
        return (Block(None, [Variable(*item) for item in implicit.items()]), *fragment.scope)

    @property
    def _is_plpgsql(self) -> bool:
        return self.code.routine is None or self.code.routine.language == "plpgsql"

    def _shaping(self, step: Fragment, patched: Mapping[Fragment, str]) -> str:
        """Give a record variable the columns that `step` assigns it."""
        record, source = quote(step.assigns[0]), step.source or step
        text = patched.get(source, source.text)
        if source.kind == "dynamic":
            command = dynamic.commands(source, self.code.fragments, {})[0]
            text = dynamic.with_arguments(command, source.using)
        if source.kind == "expression":
            assignment = f"{record} := {text}"
        else:
            assignment = f"SELECT * INTO {record} FROM ({returning_as_select(text)}\n) s LIMIT 0"
        return f"BEGIN {assignment}; EXCEPTION WHEN OTHERS THEN NULL; END;"

    def _transition_tables(self) -> list[str]:
        if not (self.trigger and self.table):
            return []
        like = f"(LIKE {self.table.quoted})"
        return [f"CREATE TEMP TABLE {quote(n)} {like}" for n in self.trigger.transition_tables]

    def _session_changes(
        self, earlier: list[Fragment], patched: Mapping[Fragment, str]
    ) -> list[str]:
        """Temporary tables and settings that later statements rely on."""
        changes = []
        for step in earlier:
            text = patched.get(step, step.text)
            if step.kind == "dynamic":
                text = dynamic.commands(step, self.code.fragments, {})[0]
            if step.kind == "expression":
                text = EXPRESSION_PREFIX + text
            if step.kind != "declaration" and prepares_session(text):
                changes.append(self._with_variables(step, text, patched))
        return changes

    def _with_variables(self, step: Fragment, text: str, patched: Mapping[Fragment, str]) -> str:
        if step.kind != "statement" or not inner_query(text):
            return text
        alone = replace(self.code, body=Body([step], "use_column"))
        frame = ScopeBuilder(alone, self.table, None, frozenset()).context(step, patched).frame
        assert frame
        return frame.block(f"{text};")


def _names(text: str) -> set[str]:
    return {token.name or token.text for token in scan(text)}


def _open_block(
    label: str | None, variables: list[Variable], patched: Mapping[Fragment, str]
) -> str:
    types = {f.text: text for f, text in patched.items() if f.kind == "declaration"}
    declarations = " ".join(f"{quote(v.name)} {types.get(v.type, v.type)};" for v in variables)
    return f"{f'<<{quote(label)}>> ' if label else ''}DECLARE {declarations} BEGIN"
