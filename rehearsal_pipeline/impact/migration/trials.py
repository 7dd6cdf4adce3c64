"""Trial runs on two databases that a whole migration has set apart."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.reach.consumers import lists_objects
from rehearsal_pipeline.impact.trials.arguments import Probes, Trial
from rehearsal_pipeline.impact.trials.compare import Observation, Observer, Probe
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Routine, Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_LOCKED = """SELECT DISTINCT relation::int8, mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
    FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation'"""
_LISTING_CATALOGS = {"1249", "1259", "2606", "2610"}  # of columns, relations, constraints, indexes


@dataclass
class Shared:
    """What the observers of the two sides have to agree on."""

    delta: Delta  # between these two databases
    ignores_catalogs: bool  # whoever lists objects sees the new ones, and is none the worse
    other_rows: set[int] = field(default_factory=set)  # old ids of tables that the migration wrote
    labels: dict[Probe, tuple[str, ...]] = field(default_factory=dict)  # of results before it

    def columns(self, table: Relation) -> list[tuple[Attribute, Attribute]]:
        """Those that the table has on both sides, and whose values print alike."""
        relabelled = {e.oid for e in self.delta.on_lasting("label") if e.change != "added"}
        pairs = ((column, self.delta.column_after(table, column)) for column in table.attributes)
        return [
            (was, now)
            for was, now in pairs
            if now and (was.type_oid, was.typmod) == (now.type_oid, now.typmod)
            if was.type_oid not in relabelled
        ]


class MigrationObserver(Observer):
    """Reads what a statement wrote under the old names, and in the columns that both sides have."""

    def __init__(
        self, session: Session, shared: Shared, *, is_after: bool, has_few_rows: bool
    ) -> None:
        delta = shared.delta
        super().__init__(
            session, delta.after if is_after else delta.before, has_few_rows=has_few_rows
        )
        self._shared, self._is_after = shared, is_after
        self.checksums: dict[int, tuple[int, int]] = {}  # by old ids, of the tables that have rows
        for oid in _with_rows(session):
            if was := self._old(oid):
                self.checksums[was.oid] = self._checksum(was, "true")

    def _old(self, oid: int) -> Relation | None:
        delta = self._shared.delta
        was = delta.relation_before(oid) if self._is_after else delta.before.relations.get(oid)
        return was if was and was.kind == "r" and delta.relation_after(was.oid) else None

    def _here(self, was: Relation) -> tuple[str, str]:
        """The table's name on this side, and a list of its comparable columns."""
        table = self._shared.delta.relation_after(was.oid) if self._is_after else was
        assert table
        columns = (pair[self._is_after] for pair in self._shared.columns(was))
        return table.quoted, ", ".join(quote(column.name) for column in columns)

    def _checksum(self, was: Relation, condition: str) -> tuple[int, int]:
        table, columns = self._here(was)
        total = f"coalesce(sum(pg_catalog.hashtext(ROW({columns})::text)), 0)"
        rows = self.session.attempt(
            f"SELECT count(*), {total} FROM ONLY {table} WHERE {condition}"
        ).rows
        return (int(rows[0][0] or 0), int(rows[0][1] or 0)) if rows else (0, 0)

    def _run(self, probe: Probe) -> Observation:
        seen, shared = super()._run(probe), self._shared
        if seen.reply.failure or seen.reply.truncated:
            return seen
        if shared.other_rows or shared.ignores_catalogs:
            locked = {oid or "" for oid, _ in self.session.execute(_LOCKED)}
            used = {was.oid for oid in locked if (was := self._old(int(oid)))}
            lists = shared.ignores_catalogs and bool(locked & _LISTING_CATALOGS)
            seen.meets_other_rows = bool(used & shared.other_rows) or (
                lists and lists_objects(probe.sql)
            )
        if not self._is_after:
            shared.labels[probe] = seen.reply.labels
            return seen
        return _without_gained_columns(seen, shared.labels.get(probe, seen.reply.labels))

    def _read_writes(self, seen: Observation, changed: Observer) -> list[int]:
        session = self.session
        session.execute("RESET ROLE")
        session.execute("SET LOCAL search_path = pg_catalog")
        written = [int(oid or 0) for oid, is_write in session.execute(_LOCKED) if is_write == "t"]
        for table in filter(None, map(self.schema.relations.get, written)):
            was = self._old(table.oid)
            root = self._root(table)
            if table.kind != "r" or not (was or root):
                continue
            # A row may go to a new partition in place of the default one.
            place = root or was
            assert place
            names = (pair[self._is_after].name for pair in self._shared.columns(place))
            query = f"SELECT {', '.join(map(quote, names))} FROM ONLY {table.quoted}"
            new = session.attempt(f"{query} WHERE age(xmin) <= 0").rows
            left = self._checksum(was, "age(xmin) > 0") if was else (0, 0)
            first = self.checksums.get(was.oid, (0, 0)) if was else (0, 0)
            if new or left != first:
                name = spell(place.schema, place.name)
                seen.rows.setdefault(name, []).extend(new)
                gone = seen.survivors.get(name, ("0", "0"))
                seen.survivors[name] = tuple(
                    str(int(g or 0) + a - b) for g, a, b in zip(gone, first, left, strict=True)
                )
        return [
            o
            for o in written
            if o in self.schema.relations and self.schema.relations[o].kind == "S"
        ]

    def _root(self, table: Relation) -> Relation | None:
        """The partitioned table above it, as it was before the migration."""
        delta = self._shared.delta
        for oid in reversed(self.schema.ancestors(table.oid)):
            was = delta.relation_before(oid) if self._is_after else delta.before.relations.get(oid)
            if was and was.kind == "p" and delta.relation_after(was.oid):
                return was
        return None


def _with_rows(session: Session) -> list[int]:
    rows = session.execute(
        f"""SELECT oid FROM pg_catalog.pg_class
        WHERE oid >= {FIRST_USER_OID} AND relkind = 'r' AND pg_catalog.pg_relation_size(oid) > 0"""
    )
    return [int(oid or 0) for (oid,) in rows]


def _without_gained_columns(seen: Observation, labels: tuple[str, ...]) -> Observation:
    reply = seen.reply
    if len(reply.labels) <= len(labels) or any(Counter(reply.labels)[name] != 1 for name in labels):
        return seen
    places = [reply.labels.index(name) for name in labels]
    rows = [tuple(row[place] for place in places) for row in reply.rows]
    types = tuple(reply.types[place] for place in places)
    return replace(
        seen, reply=replace(reply, labels=labels, types=types, rows=rows), rows={"": rows}
    )


def observers(
    before: Session, after: Session, delta: Delta, *, only_adds: bool, has_few_rows: bool
) -> tuple[MigrationObserver, MigrationObserver]:
    shared = Shared(delta, ignores_catalogs=only_adds)
    first = MigrationObserver(before, shared, is_after=False, has_few_rows=has_few_rows)
    second = MigrationObserver(after, shared, is_after=True, has_few_rows=has_few_rows)
    tables = first.checksums.keys() | second.checksums.keys()
    empty = (0, 0)
    shared.other_rows = {
        t for t in tables if first.checksums.get(t, empty) != second.checksums.get(t, empty)
    }
    return first, second


class MigrationProbes(Probes):
    """What is stored in the database follows a rename, so only its callers are run by name."""

    def of_trigger(self, trigger: Trigger) -> Iterator[Trial]:
        """Our own writes could fail on anything else that the migration does to the table."""
        return iter(())

    def of_routine(self, routine: Routine) -> Iterator[Trial]:
        """A row's text fits only one side of a migration that changes its columns."""
        types = (self.schema.types.get(argument.type_oid) for argument in routine.arguments)
        if any(
            each and (each.relation or self.schema.types.get(each.inner, each).relation)
            for each in types
        ):
            return iter(())
        return super().of_routine(routine)

    def _calling(self, routine: Routine) -> str:
        returns = self.schema.types.get(routine.returns)
        return "SELECT * FROM" if returns and returns.relation else super()._calling(routine)
