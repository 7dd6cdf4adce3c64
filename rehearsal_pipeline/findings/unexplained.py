"""The closed world's witness: what pg_dump shows to have changed has to be in the Delta."""

import re

from rehearsal_pipeline.execution.way_back import lines_of
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.impact.migration.lines import object_names, part_names
from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.pg_dump import DumpDifference, compare_dumps
from rehearsal_pipeline.sql.tokens import words

# No statement of an application can notice these.
_WITHOUT_EFFECT = re.compile(
    r"""COMMENT\ ON | ALTER\ DEFAULT\ PRIVILEGES | ALTER\ (STATISTICS|INDEX)\ .*\ SET\ STATISTICS
    | ALTER\ TABLE\ .*\ (CLUSTER\ ON|SET\ COMPRESSION)\  | ALTER\ SEQUENCE\ .*\ OWNED\ BY
    | SET\ default_ | ALTER\ STATISTICS\ .*\ OWNER\ TO""",
    re.VERBOSE,
)
_CACHE = re.compile(r"\bCACHE \d+")


def unexplained_difference(run: MigrationRun) -> Hazard | None:
    dumps = (run.original_dump, run.migrated_dump)
    difference = compare_dumps(*([_CACHE.sub("", sql) for sql in dump] for dump in dumps))
    if difference is None:
        return None
    names = {n for entry in run.delta.entries for n in object_names(entry) | part_names(entry)}

    def unexplained(statements: list[str]) -> list[str]:
        return [
            s for s in statements if not _WITHOUT_EFFECT.match(s) and names.isdisjoint(words(s))
        ]

    rest = DumpDifference(unexplained(difference.missing), unexplained(difference.added))
    if not (lines := lines_of(rest)):
        return None
    return Hazard(
        rule="unexplained_difference",
        reason=message("unexplained_difference"),
        way_out=message("way_out_of_unexplained"),
        difference=lines,
    )
