"""Commands on the catalog alone."""

from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.check import CatalogOption, Change, located_catalog
from rehearsal_pipeline.cli.output import AsJson, print_json, tell
from rehearsal_pipeline.model.errors import InvalidInput


def lineage(
    dataset: Annotated[str, typer.Option(help="The dataset's URN.")],
    column: Annotated[str, typer.Option(help="One of its columns.")],
    catalog: CatalogOption = None,
    as_json: AsJson = False,
) -> None:
    """List what feeds a column and what it feeds. Exits 1 if the list may be incomplete."""
    from rehearsal_pipeline.pipeline.lineage import trace_lineage
    from rehearsal_pipeline.workspace.settings import config_file, load_settings

    settings = load_settings(config_file())
    if catalog:
        settings = settings.model_copy(update={"catalog": located_catalog(catalog)})
    sides, missing = trace_lineage(settings, dataset, column)
    if as_json:
        listed = {
            side: [{"urn": a.id, "precision": a.precision, "hops": a.hops} for a in assets]
            for side, assets in sides.items()
        }
        print_json(listed | {"missing": missing})
    else:
        for side, assets in sides.items():
            tell(f"{side.capitalize()}: {len(assets):,}")
            for asset in assets:
                tell(f"  hop {asset.hops}  by {asset.precision:<6}  {asset.id}")
    for what in missing:
        tell(f"Missing evidence: cannot read {what}.", error=True)
    raise typer.Exit(1 if missing else 0)


def record(
    change: Change,
    out: Annotated[Path, typer.Option(help="A new folder, to use later as --catalog.")],
    catalog: CatalogOption = None,
) -> None:
    """Save the catalog's evidence for a change, to get the same evidence offline."""
    from rehearsal_pipeline.pipeline.lineage import record_catalog
    from rehearsal_pipeline.pipeline.safe_request import resolved
    from rehearsal_pipeline.stages.request.parse import read_change
    from rehearsal_pipeline.workspace.settings import config_file, load_settings

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InvalidInput(f"{out} exists already. Name a new or empty folder.")
    settings = load_settings(config_file())
    if catalog:
        settings = settings.model_copy(update={"catalog": located_catalog(catalog)})
    request = resolved(read_change(change, settings), settings)
    entities, digest, missing = record_catalog(request, settings, out)
    tell(f"Recorded {entities:,} entities in {out}. The evidence digest is {digest}.")
    for what in missing:
        tell(f"The recording keeps this as missing evidence: cannot read {what}.", error=True)
