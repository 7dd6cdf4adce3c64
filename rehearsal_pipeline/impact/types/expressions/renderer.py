"""Turn a resolved expression back into SQL that can be evaluated on values of our choosing.

What it reads from rows, parameters or the clock becomes a leaf. Every cast that PostgreSQL put in
is kept, so the formulas from before and after a change of type differ just as the statement does.
"""

from collections.abc import Hashable

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope, type_of
from rehearsal_pipeline.impact.types.expressions.formulas import (
    WHOLE_ROW,
    Call,
    Formula,
    Leaf,
    Names,
    integer_of,
    variable_at,
)
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import scan
from rehearsal_pipeline.sql.tree import Node

_MAX_NODES = 20_000
_BOOLEAN, _UNKNOWN, _RECORD = 16, 705, 2249
_INTEGERS, _STRINGS = (20, 21, 23), (25, 1042, 1043)
_EXISTS, _ALL, _ANY, _ROW_COMPARISON, _EXPRESSION, _ARRAY = 0, 1, 2, 3, 4, 6  # SubLinkType
_FROM_SUBLINK = 2  # ParamKind
_CASTS = ("RELABELTYPE", "COERCEVIAIO", "COERCETODOMAIN", "ARRAYCOERCEEXPR")
_CLOCK_WORDS = ("now", "today", "tomorrow", "yesterday")
_TESTS = ("TRUE", "NOT TRUE", "FALSE", "NOT FALSE", "UNKNOWN", "NOT UNKNOWN")
_WINDOW = "OVER (ORDER BY i ROWS 2 PRECEDING)"  # every few rows make a group


class Renderer:
    def __init__(
        self,
        resolution: Resolution,
        target: Target,
        names: Names,
        *,
        in_body: bool,
        in_records: bool,
    ) -> None:
        """`in_records`: record variables may hold a row with the column."""
        self.resolution, self.target, self.names = resolution, target, names
        self.in_body, self.in_records = in_body, in_records
        self._budget = _MAX_NODES

    def formula(self, node: Node, scope: Scope, number: int | None = None) -> Formula:
        """Of an expression, or of a query's output column `number`."""
        self._formula = Formula()
        self._path: tuple[int, ...] = ()  # the subqueries that we are inside
        self._aggregating = False
        self._compared: tuple[Node, Scope] | None = None
        self._tested = "NULL"
        self._formula.sql = self._output(node, scope, number) if number else self._sql(node, scope)
        return self._formula

    def _sql(self, node: Node, scope: Scope) -> str:
        self._budget -= 1
        if self._budget < 0:
            raise RecursionError
        if node.tag in _CASTS:
            kind = self.names.type(node.number("resulttype"), int(node.get("resulttypmod") or -1))
            return f"({self._sql(node.get('arg'), scope)})::{kind}"
        render = getattr(self, f"_{node.tag.lower()}", None)  # one method for each kind of node
        return str(render(node, scope)) if render else self._call(node, scope)

    def _all(self, nodes: list[Node], scope: Scope) -> list[str]:
        return [self._sql(node, scope) for node in nodes]

    def _leaf(self, key: Hashable, leaf: Leaf) -> str:
        self._formula.leaves.setdefault((self._path, key), leaf)
        return f"l{list(self._formula.leaves).index((self._path, key))}"

    def _call(self, node: Node, scope: Scope) -> str:
        self._formula.calls.append(Call(node, scope))
        return self._leaf(id(node), Leaf(type_of(node), node=node, scope=scope))

    def _const(self, node: Node, _: Scope) -> str:
        oid = node.number("consttype")
        kind = "" if oid == _UNKNOWN else f"::{self.names.type(oid, node.number('consttypmod'))}"
        if node.flag("constisnull"):
            return f"NULL{kind}"
        text = self._spelling(node)
        if text is None or (oid not in _STRINGS and text.strip().lower() in _CLOCK_WORDS):
            return self._leaf(id(node), Leaf(oid))
        self._formula.literals.append(text)
        return f"({literal(text)}{kind})"

    def _spelling(self, constant: Node) -> str | None:
        oid = constant.number("consttype")
        if oid in (*_INTEGERS, _BOOLEAN):
            return str(integer_of(constant))
        if (at := self.resolution.offset(constant)) < 0:
            return None
        sign = ""
        for token in scan(self.resolution.sql, at):
            if token.kind in ("string", "number"):
                return sign + token.value
            if token.key not in ("-", ".", "("):
                return None
            sign += token.key.strip("(")
        return None

    def _var(self, var: Node, scope: Scope) -> str:
        entry, home = trees.entry_of(var, scope)
        number = var.number("varattno")
        if behind := trees.alias_target(entry, number):
            return self._sql(behind, home)
        outer = self._path
        inner = None if entry.flag("self_reference") else trees.inner_query(entry, home)
        self._path += (id(entry),)
        try:
            if inner and number > 0:
                return self._output(*inner, number)
            if inner:
                names = trees.column_names(entry)
                return _row({name: self._output(*inner, n) for n, name in enumerate(names, 1)})
            if entry.number("rtekind") == trees.VALUES and number > 0:
                rows = entry.items("values_lists")
                return self._choice([self._sql(row[number - 1], home) for row in rows])
        finally:
            self._path = outer
        if var.number("vartype") in self.target.containing_types:
            return self._table_row((id(entry), number))
        origin = (entry.number("relid"), number)
        leaf = Leaf(
            var.number("vartype"),
            var.number("vartypmod"),
            var.number("varcollid"),
            origin,
            is_column=origin in self.target.columns,
            node=var,
            scope=scope,
        )
        return self._leaf((id(entry), number), leaf)

    def _output(self, query: Node, scope: Scope, number: int) -> str:
        arms = [self._sql(*source) for source in trees.producers(query, scope, number)]
        if not query.get("setOperations"):
            return arms[0]
        kind = self.names.type(type_of(trees.outputs(query)[number - 1].get("expr")))
        return self._choice([f"({arm})::{kind}" for arm in arms])

    def _choice(self, arms: list[str]) -> str:
        self._formula.arms = max(self._formula.arms, len(arms))
        cases = " ".join(f"WHEN {index} THEN {arm}" for index, arm in enumerate(arms))
        return f"CASE i % {len(arms)} {cases} END"

    def _table_row(self, key: Hashable) -> str:
        """Only the column matters in it. The others are there to be looked up by name."""
        value = self._leaf((key, "column"), Leaf(0, is_column=True))
        names = (attribute.name for attribute in self.target.table.attributes)
        return _row({name: value if name == self.target.old else "1" for name in names})

    def _param(self, node: Node, _: Scope) -> str:
        oid, key = node.number("paramtype"), ("parameter", node.number("paramid"))
        if node.number("paramkind") == _FROM_SUBLINK and self._compared:
            return self._output(*self._compared, node.number("paramid"))
        if oid in self.target.containing_types or (oid == _RECORD and self.in_records):
            return self._table_row(key)
        is_field = variable_at(self.resolution, node).partition(".")[2] == self.target.old
        leaf = Leaf(
            oid,
            node.number("paramtypmod"),
            node.number("paramcollid"),
            is_column=is_field
            and self.in_body
            and self._is_unmarked(oid, node.number("paramtypmod")),
            is_parameter=not self.in_body,
            node=node,
        )
        return self._leaf(key, leaf)

    def _is_unmarked(self, oid: int, typmod: int) -> bool:
        """Where the values change and the type does not, only its name gives a field away."""
        conversion = self.target.conversion
        assert conversion
        old = (conversion.column.type_oid, conversion.column.typmod)
        return old == (conversion.type_oid, conversion.typmod) == (oid, typmod)

    def _fieldselect(self, node: Node, scope: Scope) -> str:
        of_table = type_of(node.get("arg")) == self.target.table.type_oid
        is_column = (
            of_table and (self.target.table.oid, node.number("fieldnum")) in self.target.columns
        )
        kind, typmod = node.number("resulttype"), node.number("resulttypmod")
        return self._leaf(id(node), Leaf(kind, typmod, is_column=is_column, node=node, scope=scope))

    def _sublink(self, node: Node, scope: Scope) -> str:
        kind, query = node.number("subLinkType"), node.get("subselect")
        inner = query, (*scope, query)
        if kind == _EXISTS:
            return self._leaf(id(node), Leaf(_BOOLEAN))
        if kind in (_EXPRESSION, _ARRAY):
            return ("ARRAY[{}]" if kind == _ARRAY else "{}").format(self._output(*inner, 1))
        if kind not in (_ALL, _ANY, _ROW_COMPARISON):
            return self._call(node, scope)
        outer, self._compared = self._compared, inner
        test = self._sql(node.get("testexpr"), scope)
        self._compared = outer
        return test

    def _funcexpr(self, node: Node, scope: Scope) -> str:
        oid, arguments, schema = node.number("funcid"), node.items("args"), self.target.schema
        if (
            oid in schema.routines
            or oid in schema.volatile
            or node.flag("funcretset")
            or not arguments
        ):
            return self._call(node, scope)
        rendered = self._all(arguments, scope)
        if node.flag("funcvariadic"):
            rendered[-1] = f"VARIADIC {rendered[-1]}"
        return f"{self.names.of('function', oid)}({', '.join(rendered)})"

    def _namedargexpr(self, node: Node, scope: Scope) -> str:
        return f"{quote(node.text('name') or '')} => {self._sql(node.get('arg'), scope)}"

    def _opexpr(self, node: Node, scope: Scope) -> str:
        *left, right = self._all(node.items("args"), scope)
        if type_of(node) == _BOOLEAN:
            self._formula.compared += [*left, right]
        return f"({''.join(left)} {self.names.of('operator', node.number('opno'))} {right})"

    def _scalararrayopexpr(self, node: Node, scope: Scope) -> str:
        left, right = self._all(node.items("args"), scope)
        self._formula.compared.append(left)
        operator = self.names.of("operator", node.number("opno"))
        return f"({left} {operator} {'ANY' if node.flag('useOr') else 'ALL'} (({right})))"

    def _distinctexpr(self, node: Node, scope: Scope) -> str:
        operands = self._all(node.items("args"), scope)
        self._formula.compared += operands
        return "({} IS DISTINCT FROM {})".format(*operands)

    def _nullifexpr(self, node: Node, scope: Scope) -> str:
        return self._listed("NULLIF", node, scope)

    def _coalesceexpr(self, node: Node, scope: Scope) -> str:
        return self._listed("COALESCE", node, scope)

    def _minmaxexpr(self, node: Node, scope: Scope) -> str:
        return self._listed("LEAST" if node.number("op") else "GREATEST", node, scope)

    def _rowexpr(self, node: Node, scope: Scope) -> str:
        return self._listed("ROW", node, scope)

    def _listed(self, word: str, node: Node, scope: Scope) -> str:
        return f"{word}({', '.join(self._all(node.items('args'), scope))})"

    def _rowcompareexpr(self, node: Node, scope: Scope) -> str:
        left, right = (", ".join(self._all(node.items(side), scope)) for side in ("largs", "rargs"))
        operator = self.names.of("operator", int(node.items("opnos")[1]))
        return f"(ROW({left}) {operator} ROW({right}))"

    def _arrayexpr(self, node: Node, scope: Scope) -> str:
        elements = ", ".join(self._all(node.items("elements"), scope))
        return f"(ARRAY[{elements}]::{self.names.type(node.number('array_typeid'))})"

    def _subscriptingref(self, node: Node, scope: Scope) -> str:
        if node.get("refassgnexpr") or node.items("reflowerindexpr"):
            return self._call(node, scope)
        indexes = "".join(f"[{sql}]" for sql in self._all(node.items("refupperindexpr"), scope))
        return f"({self._sql(node.get('refexpr'), scope)}){indexes}"

    def _boolexpr(self, node: Node, scope: Scope) -> str:
        parts, word = self._all(node.items("args"), scope), node.get("boolop")
        return f"(NOT {parts[0]})" if word == "not" else "(" + f" {word} ".join(parts) + ")"

    def _nulltest(self, node: Node, scope: Scope) -> str:
        test = "IS NOT NULL" if node.number("nulltesttype") else "IS NULL"
        return f"({self._sql(node.get('arg'), scope)} {test})"

    def _booleantest(self, node: Node, scope: Scope) -> str:
        return f"({self._sql(node.get('arg'), scope)} IS {_TESTS[node.number('booltesttype')]})"

    def _collateexpr(self, node: Node, scope: Scope) -> str:
        name = self.names.of("collation", node.number("collOid") or node.number("collation"))
        return f"({self._sql(node.get('arg'), scope)} COLLATE {name})"

    def _caseexpr(self, node: Node, scope: Scope) -> str:
        tested = self._sql(node.get("arg"), scope) if node.get("arg") else "NULL"
        parts = []
        for branch in node.items("args"):
            self._tested = tested
            condition = self._sql(branch.get("expr"), scope)
            parts.append(f"WHEN {condition} THEN {self._sql(branch.get('result'), scope)}")
        return f"CASE {' '.join(parts)} ELSE {self._sql(node.get('defresult'), scope)} END"

    def _casetestexpr(self, *_: object) -> str:
        return self._tested

    def _aggref(self, node: Node, scope: Scope) -> str:
        arguments = [entry.get("expr") for entry in node.items("args") if not entry.flag("resjunk")]
        return self._over_rows(node, arguments, scope)

    def _windowfunc(self, node: Node, scope: Scope) -> str:
        return self._over_rows(node, node.items("args"), scope)

    def _over_rows(self, node: Node, arguments: list[Node], scope: Scope) -> str:
        if not arguments:
            return self._leaf(id(node), Leaf(type_of(node)))
        name = self.names.of("function", trees.function_of(node))
        nested, self._aggregating = self._aggregating, True
        rendered = self._all(arguments, scope)
        direct = ", ".join(self._all(node.items("aggdirectargs"), scope))
        self._aggregating = nested
        is_ordered_set = node.get("aggkind") in ("o", "h")
        if not (nested or is_ordered_set):
            return f"({name}({', '.join(rendered)}) {_WINDOW})"
        # Neither can be a window, so it is taken over its one row.
        inputs = ", ".join(f"a{index}" for index in range(len(rendered)))
        call = f"({direct}) WITHIN GROUP (ORDER BY {inputs})" if is_ordered_set else f"({inputs})"
        over = " OVER ()" if node.tag == "WINDOWFUNC" else ""
        return f"(SELECT {name}{call}{over} FROM (SELECT {', '.join(rendered)}) one({inputs}))"


def _row(fields: dict[str, str]) -> str:
    listed = ", ".join(f"{sql} AS {quote(name)}" for name, sql in fields.items())
    return f"{WHOLE_ROW}{listed}) whole_row)"
