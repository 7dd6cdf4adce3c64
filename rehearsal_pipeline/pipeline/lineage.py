"""`rehearsal lineage` and `rehearsal record`."""

from difflib import get_close_matches
from pathlib import Path

from rehearsal_pipeline.catalog import governance
from rehearsal_pipeline.catalog.client.interface import Catalog
from rehearsal_pipeline.catalog.client.recording import Recorder
from rehearsal_pipeline.catalog.client.unreadable import list_unreadable
from rehearsal_pipeline.catalog.client.urns import dataset_name
from rehearsal_pipeline.catalog.lineage import walk_downstream
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.settings import Settings


def _required(settings: Settings) -> Catalog:
    if (catalog := open_catalog(settings)) is None:
        raise InvalidInput("Give --catalog, or set `catalog` in rehearsal.toml.")
    return catalog


def _unreadable(catalog: Catalog) -> list[str]:
    return sorted(map(in_words, list_unreadable(catalog)))


def trace_lineage(
    settings: Settings, dataset: str, column: str
) -> tuple[dict[str, list[Consumer]], list[str]]:
    """Each side, nearest first, and what could not be read."""
    catalog = _required(settings)
    if not dataset_name(dataset) or not catalog.aspects([dataset], [])[dataset].exists:
        raise InvalidInput(f"The catalog has no dataset {dataset}.")
    columns = [name.lower() for name in governance.type_families(catalog, dataset)]
    if columns and column.lower() not in columns:
        nearest = ", ".join(get_close_matches(column.lower(), columns, cutoff=0))
        raise InvalidInput(f"That dataset has no column {column}. Nearest: {nearest}.")
    family = governance.with_siblings(catalog, dataset)
    downstream = {asset.id: asset for asset in walk_downstream(catalog, family, {column}).assets}
    if len(family) > 1:
        # That walk starts from every sibling, so it leaves out one that the dataset itself feeds.
        downstream |= {a.id: a for a in walk_downstream(catalog, [dataset], {column}).assets}
    sides = {
        "upstream": walk_upstream(catalog, dataset, {column}),
        "downstream": [downstream[urn] for urn in sorted(downstream)],
    }
    catalog.check_index()
    ordered = {side: sorted(assets, key=lambda a: a.hops or 0) for side, assets in sides.items()}
    return ordered, _unreadable(catalog)


def record_catalog(
    request: Request, settings: Settings, folder: Path
) -> tuple[int, str, list[str]]:
    """Returns how many entities were saved, the evidence's digest, and what could not be read."""
    recorder = Recorder(_required(settings))
    unsampled = settings.model_copy(update={"sample_rows": 0})
    with collect_evidence(request, unsampled, catalog=recorder) as found:
        return recorder.save(folder), found.evidence.digest, _unreadable(recorder)
