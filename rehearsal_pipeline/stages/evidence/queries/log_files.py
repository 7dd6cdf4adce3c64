"""Consumers from the server logs that `--queries` names, and what those logs could not show."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.sql.files.server_log import MAX_CALLERS, ServerLog, Shape
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.stages.evidence.gaps import blind_spot, missing
from rehearsal_pipeline.stages.evidence.queries.log_gaps import UNREAD


@dataclass
class FromLogs:
    consumers: dict[Consumer, int]  # each with its call count
    callers: dict[str, tuple[str, ...]] = field(default_factory=dict)


def shapes_in(logs: Iterable[ServerLog], reach: Reach) -> list[Shape]:
    """The applications' statements, each once for all the logs."""
    routines = {routine.name for routine in reach.schema.routines.values()}
    shapes: dict[str, Shape] = {}
    for shape in (shape for log in logs for shape in log.shapes.values()):
        if known := shapes.get(shape.sql):
            shapes[shape.sql] = replace(
                known,
                calls=known.calls + shape.calls,
                roles=known.roles | shape.roles,
                callers=known.callers | shape.callers,
            )
        elif shape.uses_tables or not routines.isdisjoint(shape.words):
            shapes[shape.sql] = shape
    return list(shapes.values())


def with_logged(
    known: Mapping[Consumer, int], shapes: list[Shape], reaches: list[Reach]
) -> FromLogs:
    """`known` come from `pg_stat_statements` or an approved packet, and stay as they are."""
    found = FromLogs(dict(known))
    by_id = {consumer.id: consumer for consumer in known}
    for shape in shapes:
        named = set(shape.words)
        if not any(reach.reaches_query(shape.sql, named, catalogs=False) for reach in reaches):
            continue
        name = f"query:logged-{short(digest_of(shape.sql.encode()), 10)}"
        require_shallow(shape.sql, name)
        roles = () if None in shape.roles else tuple(sorted(filter(None, shape.roles)))
        logged = Consumer(
            id=name, kind="query", origin="query_log", definition=shape.sql, roles=roles
        )
        first = by_id.get(name, logged)
        found.consumers[first] = max(shape.calls, known.get(first, 0))
        if first.roles and not (roles and set(roles) <= set(first.roles)):
            # Another role is like another statement: drift only if the change affects it.
            found.consumers[logged.model_copy(update={"id": f"{name}~2"})] = shape.calls
        if shape.callers:
            found.callers[name] = tuple(sorted(shape.callers)[:MAX_CALLERS])
    return found


def with_log_gaps(
    gaps: list[Gap], logs: Mapping[str, ServerLog], reaches: Iterable[Reach]
) -> list[Gap]:
    """No gap has a count or a file's name in it, since logs grow and rotate."""
    if any(log.shapes for log in logs.values()):
        gaps = [gap for gap in gaps if gap.code != "no_query_log"]
        gaps.append(blind_spot("server_log", message("gap_server_log")))
    for reach in reaches:
        names = {name.lower() for name in reach.read_names | reach.written_names}
        names |= {name.lower() for name in reach.target.names if reach.target.old}
        if any(log.may_hide_anything or names & log.unread_words for log in logs.values()):
            text = message("gap_log_lines_unread", table=reach.target.table_in_words)
            gaps = [*gaps, missing(UNREAD, text)]
    return gaps


def log_remarks(logs: Mapping[str, ServerLog]) -> Iterator[Message]:
    for name, log in logs.items():
        if log.unread_lines:
            yield message("log_lines_unread", path=name, lines=log.unread_lines)
        if not log.shapes:
            yield message("log_has_no_statement", path=name)
