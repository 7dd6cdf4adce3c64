"""What counts on Snowflake add to the evidence for a dataset that lives there."""

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Dataset, Evidence, Values
from rehearsal_pipeline.model.records.request import ChangeTypeRequest, Request
from rehearsal_pipeline.model.snapshot import WarehouseCounts
from rehearsal_pipeline.operations.base import ValueFacts
from rehearsal_pipeline.stages.evidence.gaps import missing
from rehearsal_pipeline.stages.evidence.inputs import Inputs
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead
from rehearsal_pipeline.warehouse.counting import Question, count_column

_PLATFORM = "snowflake"


def examine_elsewhere(
    request: Request, dataset: Dataset, inputs: Inputs
) -> tuple[ValueFacts, WarehouseCounts | None]:
    """The stand-in has neither the dataset's rows nor its types, so it is not asked."""
    # The sweep runs unattended, and every count wakes a warehouse that is paid for.
    is_sweep = isinstance(inputs.settings, AlreadyRead)
    counts = None if is_sweep else _counts(request, dataset, inputs)
    if not isinstance(request, ChangeTypeRequest):
        return ValueFacts(), counts
    values = _as_planned(inputs.earlier) if is_sweep else _values(counts)
    if values != "unchecked":
        return ValueFacts(values), counts
    text = message("values_unproven_elsewhere", column=request.column, new_type=request.to)
    return ValueFacts(values, gaps=(missing("values_unchecked", text),)), counts


def _counts(request: Request, dataset: Dataset, inputs: Inputs) -> WarehouseCounts | None:
    from rehearsal_pipeline.catalog.client import urns  # DataHub's SDK is slow to import

    settings = inputs.settings.snowflake
    family = filter(None, map(urns.dataset_name, (dataset.urn, *dataset.siblings)))
    name = next((each.name for each in family if each.platform == _PLATFORM), None)
    if settings is None or name is None:
        return None
    parts = name.split(".")[-3:]  # a platform instance may come first
    if len(parts) < 3:
        why = message("snowflake_no_database")
        return WarehouseCounts(table=name, column=request.column, not_counted=why)
    database, schema, table = parts
    new_type, using = None, None
    if isinstance(request, ChangeTypeRequest):
        new_type, using = request.to, request.using
    question = Question(database, schema, table, request.column, new_type, bool(using))
    if not inputs.policy.tables.allows(f"{schema}.{table}"):
        return question.unanswered(message("snowflake_denied"))
    return count_column(settings, question)


def _values(counts: WarehouseCounts | None) -> Values:
    """Never `clean`: a row access or masking policy hides values from a role, and does not say."""
    if counts and counts.failing:
        return "failing"
    return "lossy" if counts and counts.lossy else "unchecked"


def _as_planned(earlier: Evidence | None) -> Values:
    return earlier.values if earlier and earlier.values else "unchecked"
