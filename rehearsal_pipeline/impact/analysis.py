"""Compare how PostgreSQL resolves each statement before and after the change.

A rename alters only names. So a statement can differ in three ways: its names resolve otherwise,
a name becomes data, or it calls or fires something that differs. This needs no rows, which is how
a branch that no call takes is still judged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rehearsal_pipeline.impact import trees
from rehearsal_pipeline.impact.code import Code, Framer, read_block, statement_of
from rehearsal_pipeline.impact.exposure import ANY_ROW_TYPES, exposure, relabelled, type_of
from rehearsal_pipeline.impact.guards import (
    Known,
    can_run,
    constant_arguments,
    with_trigger_arguments,
)
from rehearsal_pipeline.impact.meaning import meaning
from rehearsal_pipeline.impact.outlook import UNAFFECTED, Outlook, worst
from rehearsal_pipeline.impact.reach import Reach
from rehearsal_pipeline.impact.resolution import Context, Resolution, resolve
from rehearsal_pipeline.impact.trees import Write
from rehearsal_pipeline.impact.triggers import fired_by, trigger_facts, when_clause
from rehearsal_pipeline.sandbox.schema import Relation, Routine, Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql import dynamic
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.plpgsql import Fragment, Guard
from rehearsal_pipeline.sql.statements import (
    call_arguments,
    copy_target,
    created_name,
    has_header,
    inner_query,
    shows_labels,
)
from rehearsal_pipeline.sql.tokens import (
    body_of,
    identifiers,
    line_at,
    opening,
    split_at,
    tokenize,
    words,
)
from rehearsal_pipeline.sql.tree import Node, walk

_ROWS = frozenset({"same"})
_UNDEFINED_NAME = ("42P01", "42883")
_OTHER_SHAPE = "if its record holds a row of this table there"
_NOT_REACHED = "on a path that no trial run took"
_TRIGGERS_WITHOUT_NAMES = ("suppress_redundant_updates_trigger", "lo_manage")


@dataclass
class Pair:
    """One statement, resolved on both sides."""

    context: Context
    before: Resolution
    after: Resolution


class Analysis:
    def __init__(self, reach: Reach, before: Session, after: Session) -> None:
        self.reach, self.target, self.schema = reach, reach.target, reach.schema
        self.before, self.after = before, after
        self._pairs: dict[tuple[str, Context], Pair] = {}
        self._calls: dict[object, Outlook] = {}
        self._paths: dict[tuple[Code, Known], list[Fragment]] = {}

    def pair(self, sql: str, context: Context, *, bound: bool = False) -> Pair:
        """`bound`: PostgreSQL stores this SQL resolved, so a rename cannot alter what it reads."""
        if (sql, context) not in self._pairs:
            before = resolve(self.before, sql, context)
            after = before if bound else resolve(self.after, sql, context)
            self._pairs[sql, context] = Pair(context, before, after)
        return self._pairs[sql, context]

    def findable(self, sql: str, context: Context) -> Context:
        """Callers often set a search path that the SQL does not show. Try the widest."""
        failure = self.pair(sql, context).before.failure
        if (
            not failure
            or failure.sqlstate not in _UNDEFINED_NAME
            or context.search_path is not None
        ):
            return context
        objects: list[Relation | Routine] = [
            *self.schema.relations.values(),
            *self.schema.routines.values(),
        ]
        others = (found.schema for found in objects)
        path = dict.fromkeys([self.target.table.schema, "public", *others])
        wider = replace(context, search_path=", ".join(map(quote, path)))
        return context if self.pair(sql, wider).before.failure else wider

    def statement(self, sql: str, context: Context) -> Outlook:
        """For a statement that a client sends."""
        if opening(sql)[0] == "do" and (body := body_of(sql)):
            return self.code(read_block("the DO block", body.value), Known(), entered=False)
        pair = self.pair(sql, context)
        return worst([self.own(pair, labels=shows_labels(sql)), self.reached(pair)])

    def own(self, pair: Pair, *, labels: bool, in_records: bool = False) -> Outlook:
        """Faults in the statement's own text."""
        before, after = pair.before, pair.after
        if after.failure and after.failure != before.failure:
            return Outlook("breaks", f"fails ({after.failure.condition})", after.failure)
        if self.writes_header(before.sql):
            return Outlook("changes", f"writes {self.target.new} into its header")
        if doubt := self._reads_derived(pair):
            return doubt
        if before.failure and not after.failure and self.target.happened:
            return Outlook(reason="already uses the new name")
        if before.failure:
            return self._unresolved(pair)
        if before.tree is None or after.tree is None:
            return UNAFFECTED
        if meaning(before.tree, self.schema) != meaning(after.tree, self.schema):
            return Outlook("changes", self._rebinding(before.tree, after.tree))
        if labels and trees.labels(before.tree) != trees.labels(after.tree):
            return Outlook("changes", f"labels a result column {self.target.new}")
        renamed = relabelled(before.rewritten, after.rewritten)
        exposed = exposure(before.rewritten, self.target, renamed, in_records=in_records)
        if exposed == "certain":
            return Outlook("changes", "uses column names as JSON or hstore keys", by_keys=True)
        if exposed == "possible":
            return Outlook(
                "unknown", "works with column names as JSON or hstore keys", by_keys=True
            )
        if exposed == "runs_sql":
            return Outlook("unknown", "runs SQL that is given as text", settled_by=_ROWS)
        if exposed == "by_name":
            # The catalogs hold no generated rows, so an empty result says as much as a full one.
            return Outlook("unknown", "looks columns up by name", settled_by=_ROWS | {"vacuous"})
        return UNAFFECTED

    def writes_header(self, sql: str) -> bool:
        """COPY of the table, with a header that names the column."""
        if not has_header(sql) or copy_target(sql) or inner_query(sql):
            return False
        subject = [token.name or token.key for token in split_at(tokenize(sql), "to")[0]]
        whole = "(" not in subject or self.target.old in subject
        return whole and any(table.name in subject[:4] for table in self.target.family)

    def _reads_derived(self, pair: Pair) -> Outlook | None:
        sql, built_here = pair.before.sql, map(created_name, pair.context.prelude)
        named = (identifiers(sql) & self.reach.derived.keys()) - {created_name(sql), *built_here}
        if not named or not (words(sql) & self.target.names or "*" in opening(sql, len(sql))):
            return None
        table = min(named)
        return Outlook("unknown", f"reads {table}, which {self.reach.derived[table]} builds anew")

    def _unresolved(self, pair: Pair) -> Outlook:
        assert pair.before.failure
        found = words(pair.before.sql)
        if not (found & self.target.names or (pair.before.tree is None and self._reads(found))):
            return UNAFFECTED
        failure = pair.before.failure
        reason = f"could not be resolved before the change ({failure.condition})"
        # A cursor that another function opens is no fault in this one.
        return Outlook("unknown", reason, None if failure.sqlstate == "55000" else failure)

    def _reads(self, found: set[str]) -> bool:
        return "select" in found and self.reach.is_named_in(found)

    def _rebinding(self, before: Node, after: Node) -> str:
        def natural_joins(tree: Node) -> list[int]:
            return [len(n.items("usingClause")) for n in walk(tree) if n.flag("isNatural")]

        if natural_joins(before) != natural_joins(after):
            return "silently joins on other columns in a NATURAL JOIN"
        return "silently binds a name to another column or variable"

    def reached(self, pair: Pair, *, fires: bool = True) -> Outlook:
        """Faults in the functions that a statement calls and the triggers that it fires."""
        resolution = pair.before
        found = [
            self.call(routine, known).through(f"calls {routine.qualified}")
            for routine, known in self._callees(resolution)
        ]
        for write in self._writes(resolution) if fires else []:
            found.append(self.write(write))
        return worst(found)

    def _callees(self, resolution: Resolution) -> Iterator[tuple[Routine, Known]]:
        nodes = list(walk(resolution.rewritten))
        called = [trees.function_of(node) for node in nodes if not self._on_other_rows(node)]
        called += [p for o, a in self.schema.aggregates.items() if o in called for p in a.parts]
        for node in (node for node in nodes if node.tag == "COERCETODOMAIN"):
            if domain := self.schema.types.get(node.number("resulttype")):
                checks = identifiers(" ".join(domain.checks))
                called += [f for f in domain.functions if self.schema.function_names[f] in checks]
        by_name = resolution.tree is None or opening(resolution.sql)[0] == "call"
        named = identifiers(resolution.sql) if by_name else set()
        for routine in self.reach.reached_routines:
            if routine.oid not in called and routine.name not in named:
                continue
            sites = call_arguments(resolution.sql, routine.name)
            if len(sites) < called.count(routine.oid) or not sites:  # also called through a view
                yield routine, Known()
            for arguments in sites:
                yield routine, constant_arguments(self.reach.code(routine.oid), arguments)

    def _on_other_rows(self, node: Node) -> bool:
        """A call of a function that takes any row, and reaches the table in no other way."""
        routine = self.schema.routines.get(trees.function_of(node))
        if not routine or not self.reach.only_through_arguments(routine):
            return False
        types = {type_of(argument) for argument in node.items("args")}
        return not types & (self.target.carriers | ANY_ROW_TYPES)

    def _writes(self, resolution: Resolution) -> list[Write]:
        keys = opening(resolution.sql)
        if table := copy_target(resolution.sql):
            insert = resolve(self.before, f"INSERT INTO {table} DEFAULT VALUES", Context())
            return [replace(write, constants=()) for write in insert.writes]
        if keys[0] == "truncate":
            named = identifiers(resolution.sql)
            tables = (r.oid for r in self.schema.relations.values() if r.name in named)
            return [Write(oid, "TRUNCATE", certain=False) for oid in tables]
        return resolution.writes

    def write(self, write: Write) -> Outlook:
        found = []
        for trigger, cause in fired_by(write, self.schema):
            known = trigger_facts(trigger, cause, self.schema)
            fires = can_run([Guard(when_clause(trigger) or "true")], known, self.before)
            if fires is not False:
                outlook = self.trigger(trigger, known).through(f"fires trigger {trigger.name}")
                found.append(outlook if fires and cause.certain else outlook.doubted(_NOT_REACHED))
        for attached in self.schema.attachments:
            evaluated = attached.kind in ("constraint", "index", "generated_column")
            if evaluated and attached.table == write.table and write.event in ("INSERT", "UPDATE"):
                for oid in sorted(self.reach.routines & set(attached.functions)):
                    routine = self.schema.routines[oid]
                    path = f"evaluates {attached.name} and so calls {routine.qualified}"
                    found.append(self.call(routine, Known()).through(path))
        return worst(found)

    def trigger(self, trigger: Trigger, known: Known, *, entered: bool = True) -> Outlook:
        routine = self.schema.routines.get(trigger.function)
        on_table = any(trigger.table == relation.oid for relation in self.target.family)
        named = on_table and self.target.old in trigger.arguments
        if routine is None or routine.language not in ("sql", "plpgsql"):
            if named and trigger.function_name not in _TRIGGERS_WITHOUT_NAMES:
                return Outlook("breaks", f"passes the old name to {trigger.function_name}")
            return UNAFFECTED
        if routine.oid not in self.reach.routines:
            return UNAFFECTED
        outlook = self.call(routine, known, trigger, entered=entered)
        if named and outlook.effect == "unaffected" and "tg_argv" in identifiers(routine.source):
            return Outlook("unknown", f"passes the old name to {routine.qualified}")
        return outlook

    def call(
        self,
        routine: Routine,
        known: Known,
        trigger: Trigger | None = None,
        *,
        entered: bool = True,
    ) -> Outlook:
        key = (routine.oid, known, trigger and (trigger.table, trigger.name), entered)
        if key not in self._calls:
            self._calls[key] = UNAFFECTED  # for a recursive call
            settled = set(self._calls)
            outlook = self.code(self.reach.code(routine.oid), known, trigger, entered=entered)
            if outlook.effect != "unaffected":
                # Anything judged meanwhile may have relied on the provisional answer.
                for stale in set(self._calls) - settled:
                    if self._calls[stale].effect == "unaffected":
                        del self._calls[stale]
            self._calls[key] = outlook
        return self._calls[key]

    def framer(self, code: Code, trigger: Trigger | None) -> Framer:
        table = self.schema.relations[trigger.table] if trigger else None
        return Framer(code, table, trigger, frozenset(self.target.names))

    def code(
        self, code: Code, known: Known, trigger: Trigger | None = None, *, entered: bool
    ) -> Outlook:
        """`entered`: judge one call, which may miss a faulty branch, and not the body as such."""
        if code.body is None:
            return Outlook("unknown", "has a body that Rehearsal cannot read")
        framer, found, in_records = self.framer(code, trigger), [], False
        for fragment in self._reachable(code, known):
            line = line_at(code.text, fragment.start)
            always = can_run(fragment.guards, known, self.before)
            for pair, doubt in self.fragment_pairs(fragment, framer, known):
                outlook = self._fragment(code, fragment, pair, in_records).at(line)
                if doubt:
                    outlook = replace(outlook.doubted(doubt), failure=None)
                if fragment.is_fallback:
                    outlook = replace(outlook.doubted("as a fallback"), settled_by=_ROWS)
                elif entered and not always:
                    outlook = outlook.doubted(_NOT_REACHED)
                found.append(outlook)
                in_records |= bool(fragment.assigns or fragment.source) and _relabels(pair)
            found.append(self._unread(fragment, code, known).at(line))
        if {"diagnostics", "column_name"} <= identifiers(code.text):
            found.append(Outlook("unknown", "reads a column's name from an error"))
        return worst(found)

    def _reachable(self, code: Code, known: Known) -> list[Fragment]:
        if (code, known) not in self._paths:
            possible = (
                f for f in code.fragments if can_run(f.guards, known, self.before) is not False
            )
            self._paths[code, known] = list(possible)
        return self._paths[code, known]

    def _commands(self, fragment: Fragment, code: Code, known: Known) -> list[str]:
        path = self._reachable(code, known)
        return dynamic.commands(fragment, path if fragment in path else code.fragments, known.texts)

    def _fragment(self, code: Code, fragment: Fragment, pair: Pair, in_records: bool) -> Outlook:
        own = self.own(
            pair, labels=code.shows_labels(fragment, pair.before.sql), in_records=in_records
        )
        if own.by_keys and not (fragment.returned or _has_effect(pair.before)):
            own = own.doubted("in a variable or a condition")
        outlook = worst([own, self.reached(pair)])
        if fragment.caught and outlook.effect == "breaks":
            reason = f"{outlook.reason} under an exception handler that hides the error"
            return replace(outlook, effect="changes", reason=reason)
        return outlook

    def fragment_pairs(
        self, fragment: Fragment, framer: Framer, known: Known
    ) -> Iterator[tuple[Pair, str | None]]:
        """Each statement that a fragment stands for, with any doubt that it is the one run."""
        statements: list[tuple[str, str | None]] = []
        if fragment.kind != "dynamic":
            statements.append((with_trigger_arguments(statement_of(fragment)[0], known), None))
        else:
            for command in self._commands(fragment, framer.code, known):
                aimed = dynamic.on_table(command, self.target.table.quoted)
                if not dynamic.has_holes(aimed) and not dynamic.names_no_column(command):
                    doubt = "if its dynamic SQL is given this table" if aimed != command else None
                    statements.append((dynamic.with_arguments(aimed, fragment.using), doubt))
        usual, *others = framer.contexts(fragment)
        for sql, doubt in statements:
            if framer.code.is_bound:
                yield self.pair(sql, usual, bound=True), doubt
                continue
            yield self.pair(sql, self.findable(sql, usual)), doubt
            # A record may have got its columns elsewhere. Where those lack the field, it did not.
            for pair in (self.pair(sql, context) for context in others):
                if not pair.before.failure:
                    yield pair, doubt or (_OTHER_SHAPE if fragment.guards else None)

    def _unread(self, fragment: Fragment, code: Code, known: Known) -> Outlook:
        if fragment.kind != "dynamic":
            return UNAFFECTED
        for command in self._commands(fragment, code, known):
            aimed = dynamic.on_table(command, self.target.table.quoted)
            if not dynamic.has_holes(aimed) or dynamic.names_no_column(command):
                continue
            found = words(aimed) | {word for using in fragment.using for word in words(using)}
            if dynamic.is_open(command) or self.reach.is_named_in(found) or found & {"new", "old"}:
                return Outlook("unknown", "builds SQL from values known only at run time")
        return UNAFFECTED

    def returns_renamed_row(self, routine: Routine) -> Outlook:
        if routine.returns not in self.target.row_types:
            return UNAFFECTED
        return Outlook("changes", f"returns rows with a column labelled {self.target.new}")


def _relabels(pair: Pair) -> bool:
    before, after = pair.before.tree, pair.after.tree
    if before is None or after is None:
        return False
    return trees.labels(before) != trees.labels(after) or pair.before.sql.split()[-1].lower() in (
        "new",
        "old",
    )


def _has_effect(resolution: Resolution) -> bool:
    return bool(resolution.writes) or "pg_notify" in words(resolution.sql)
