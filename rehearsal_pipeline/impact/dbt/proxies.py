"""A node's compiled SQL as a query on the source, which can be analysed like any other."""

from collections.abc import Callable, Iterable

from rehearsal_pipeline.dbt.column_types import in_postgres
from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.templates import TABLE, is_alias
from rehearsal_pipeline.impact.dbt.builder import Builder
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import Token, tokenize

_SEED_ROWS = 50
Name = tuple[str, ...]


def as_query(name: str, sql: str) -> Consumer:
    return Consumer(id=name, kind="query", origin="query_file", definition=sql)


def with_one_word(sql: str, names: Iterable[Name]) -> str:
    """With `TABLE` in place of each of these relations."""
    wanted = set(names)
    return _respelled(sql, 2, lambda name, _: TABLE if name in wanted else None)


def _respelled(sql: str, parts: int, spelling: Callable[[Name, Token | None], str | None]) -> str:
    """`spelling` gets each dotted name of that many parts, and the token that follows it."""
    tokens = tokenize(sql)
    span = 2 * parts - 1
    edits = []
    for index in range(len(tokens) - span + 1):
        dotted = tokens[index : index + span]
        following = tokens[index + span] if index + span < len(tokens) else None
        if all(dot.key == "." for dot in dotted[1::2]):
            name = tuple(token.name or "" for token in dotted[::2])
            if text := spelling(name, following):
                edits.append(Edit(dotted[0].start, dotted[-1].end, text))
    return apply_edits(sql, edits)


class Proxies:
    def __init__(self, builder: Builder) -> None:
        self.scope = builder.scope
        self.baseline = builder.baseline
        nodes = (self.scope.graph.nodes[name] for name in self.baseline.nodes)
        self._built = {(n.schema, n.identifier): n for n in nodes if n.is_relation}

    def has_sql(self, node: Node) -> bool:
        built = self.baseline.nodes.get(node.id)
        return bool(built and built.sql and node.type != "unit_test")

    def whole(self, node: Node, later_sql: str | None = None) -> str:
        """With every model before it as a CTE, so that the column is followed through them.

        `later_sql` is that of an incremental build, which also reads the node's own table.
        """
        graph = self.scope.graph
        before = graph.ancestors(node.parents, self.scope.stops) & self.baseline.nodes.keys()
        if later_sql:
            before.add(node.id)
        names = {name: f"rehearsal_{n}" for n, name in enumerate(graph.nodes) if name in before}

        def as_cte(used: Node, following: Token | None) -> str:
            cte = names.get(used.id, "")
            return cte if is_alias(following) else f"{cte} AS {quote(used.identifier)}"

        def body(used: Node) -> str:
            if self.has_sql(used) and used is not node:
                return self._compiled(used, as_cte)
            return self._values(used)

        ctes = ", ".join(f"{cte} AS ({body(graph.nodes[name])}\n)" for name, cte in names.items())
        shown = "count(*)" if node.is_test else "*"
        query = f"SELECT {shown} FROM ({self._compiled(node, as_cte, later_sql)}\n) AS model"
        return f"WITH {ctes}\n{query}" if ctes else query

    def alone(self, node: Node) -> tuple[str, str]:
        """Statements that make empty stand-ins for the models that it reads, and then its SQL."""
        stand_ins = "".join(
            f"CREATE TEMP TABLE {quote(used.identifier)} AS {self._values(used, 0)};\n"
            for used in self.scope.graph.parents(node)
            if used.id in self.baseline.nodes
        )
        return stand_ins, self._compiled(node, lambda used, _: f"pg_temp.{quote(used.identifier)}")

    def _compiled(
        self, node: Node, spelling: Callable[[Node, Token | None], str], sql: str | None = None
    ) -> str:
        def without_database(name: Name, following: Token | None) -> str | None:
            if name[0] != self.baseline.database:
                return None
            used = self._built.get((name[1], name[2]))
            return spelling(used, following) if used else quote(*name[1:])

        return _respelled(sql or self.baseline.nodes[node.id].sql, 3, without_database)

    def _values(self, node: Node, limit: int = _SEED_ROWS) -> str:
        """A query that gives the first rows of the node as it was built."""
        built = self.baseline.nodes[node.id]
        rows = built.rows[:limit]
        cells = (
            f"unnest(CAST(ARRAY[{', '.join(literal(row[index]) for row in rows)}] AS text[]))"
            f"::{in_postgres(kind)} AS {quote(name)}"
            for index, (name, kind) in enumerate(built.columns)
        )
        return f"SELECT {', '.join(cells)}"
