"""`widens_access`: a role gains existing data, other than by a GRANT that the script spells out."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.lines import object_names
from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sql.tokens import opening, words

_TRUE = ("true", "on", "1", "yes")
_OPEN_TO_ALL = re.compile(r" USING true( WITH CHECK|$)")


def widens_access(run: MigrationRun) -> Iterator[Hazard | Advice]:
    for entry in run.delta.entries:
        line = run.change.lines.of(entry) if entry.kind != "column" else None
        if entry.kind == "grants" and entry.is_on_lasting_object and _gained(entry):
            reason = message(
                "gains_privileges",
                role=entry.new_label.removeprefix("grants to "),
                privileges=_gained(entry),
                name=entry.object.name,
                by_default=not _is_granted(entry, run),
            )
            if _is_granted(entry, run):
                yield Advice(rule="grant", reason=reason, line=line)
                continue
        elif _is_new_policy(entry, run) and entry.after:
            is_open = bool(_OPEN_TO_ALL.search(entry.after.text))
            reason = message(
                "policy_opens", policy=entry.part_name, table=entry.object.name, is_open=is_open
            )
            if not is_open:  # like a GRANT, it says what it opens
                yield Advice(rule="grant", reason=reason, line=line)
                continue
        elif found := _without_a_grant(entry, run):
            reason = found
        else:
            continue
        table = entry.object.name if entry.object.type.endswith(("table", "view")) else None
        way_out = message("way_out_of_access", table=table)
        yield Hazard(rule="widens_access", table=table, line=line, reason=reason, way_out=way_out)
    for step in run.applied:
        keys = opening(step.part.sql, 30)
        makes_role = keys[0] == "create" and keys[1] in ("role", "user")
        if makes_role and {"superuser", "bypassrls"}.intersection(keys[3:]):
            reason = message("role_escapes_restrictions", role=keys[2])
            way_out = message("way_out_of_access", table=None)
            yield Hazard(rule="widens_access", line=step.line, reason=reason, way_out=way_out)


def _is_new_policy(entry: Entry, run: MigrationRun) -> bool:
    """One that lets more rows through, on a table that had row security."""
    table = run.before.relations.get(entry.oid) if entry.is_on_lasting_object else None
    if not (entry.kind == "policy" and entry.change == "added" and table and entry.after):
        return False
    lost = {
        e.before.text for e in run.delta.on_lasting("policy") if e.before and e.oid == entry.oid
    }
    text = entry.after.text
    return table.row_security and not text.startswith("AS RESTRICTIVE") and text not in lost


def _gained(entry: Entry) -> tuple[str, ...]:
    was, now = ({*part.text.split(", ")} if part else set() for part in (entry.before, entry.after))
    return tuple(sorted(now - was))


def _is_granted(entry: Entry, run: MigrationRun) -> bool:
    role = words(entry.new_label.removeprefix("grants to ").partition(" on ")[0])
    statements = (words(part.sql) for part in run.change.parts)
    return any(
        "grant" in named and role <= named and named & {*object_names(entry), "all"}
        for named in statements
    )


def _without_a_grant(entry: Entry, run: MigrationRun) -> Message | None:
    was, now = (part.text if part else "" for part in (entry.before, entry.after))
    name, table = entry.object.name, run.delta.relation_after(entry.oid)
    if entry.old is None:
        return _of_new_view(entry, run) if entry.kind == "kind" else None
    if entry.new is None:
        return None
    if (
        entry.kind == "row_security"
        and "enabled" in was
        and set(was.split(", ")) - set(now.split(", "))
    ):
        return message("row_security_is_off", table=name, only_for_owner="enabled" in now)
    if (
        entry.kind == "policy"
        and table
        and table.row_security
        and run.before.relations[entry.oid].row_security
    ):
        is_lost = entry.change == "dropped" and was.startswith("AS RESTRICTIVE")
        if is_lost or (entry.change == "altered" and run.change.lines.is_named(entry)):
            return message(
                "policy_is_weakened", policy=entry.part_name, table=name, is_lost=is_lost
            )
    if entry.kind == "options":
        for option in ("security_invoker", "security_barrier"):
            if _is_on(option, was) and not _is_on(option, now):
                return message("view_loses_option", view=name, option=option)
    routines = run.before.routines.get(entry.oid), run.delta.routine_after(entry.oid)
    is_replaced = entry.kind == "definition" and routines[0] and routines[1]
    if is_replaced and "SECURITY DEFINER" in now and "SECURITY DEFINER" not in was:
        return message("function_runs_as_owner", function=name)
    return None


def _is_on(option: str, options: str) -> bool:
    return any(f"{option}={value}" in options.lower().split(", ") for value in _TRUE)


def _of_new_view(entry: Entry, run: MigrationRun) -> Message | None:
    """It reads as its owner, to whom row security does not apply."""
    after = run.delta.after
    view = after.relations.get(entry.object.oid)
    parts = [part for _, part in entry.object.parts]
    if not (view and view.is_view and any(part.kind == "grants" for part in parts)):
        return None
    if any(part.kind == "options" and _is_on("security_invoker", part.text) for part in parts):
        return None
    guarded = (table for table in _tables_read(view.oid, after) if table in run.delta.old_ids)
    if table := next(
        (after.relations[t] for t in guarded if after.relations[t].row_security), None
    ):
        return message("view_bypasses_row_security", view=view.qualified, table=table.qualified)
    return None


def _tables_read(view: int, schema: Schema) -> list[int]:
    read = [view]
    for oid in read:
        used = schema.relations[oid].uses_relations
        read += [other for other in used if other not in read and other in schema.relations]
    return read
