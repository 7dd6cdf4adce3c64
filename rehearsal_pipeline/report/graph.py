"""The lineage of what changes: as a list, and laid out in columns, one for each hop."""

from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import severity

WIDTH, HEIGHT, GAP_X, GAP_Y = 200, 46, 44, 12
MAX_IN_COLUMN = 12
MAX_COLUMNS = 6  # which fit a laptop's screen
MAX_LISTED = 200
_LETTERS = 27


@dataclass(frozen=True)
class Route:
    """The link between an asset and one that is a hop nearer to the change."""

    id: str
    name: str
    by_column: bool


@dataclass(frozen=True)
class Asset:
    id: str
    name: str
    hop: int  # negative upstream, and 0 for what changes
    effect: str
    owners: str
    routes: list[Route]


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    title: str
    detail: str
    asset: Asset


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    boxes: list[Box]
    links: list[tuple[str, bool]]  # a path, and whether it is known by column
    assets: list[Asset]  # drawn or not


def lineage_graph(proof: Proof) -> Graph | None:
    assets = _assets(proof)
    if not any(asset.hop for asset in assets):
        return None
    nearest = sorted({asset.hop for asset in assets}, key=lambda hop: (abs(hop), -hop))
    columns = {
        hop: [asset for asset in assets if asset.hop == hop][:MAX_IN_COLUMN]
        for hop in sorted(nearest[:MAX_COLUMNS])
    }
    boxes = [
        Box(
            x=place * (WIDTH + GAP_X),
            y=row * (HEIGHT + GAP_Y),
            title=_tail(asset.name),
            detail=_head(" · ".join(filter(None, [asset.effect, asset.owners]))),
            asset=asset,
        )
        for place, column in enumerate(columns.values())
        for row, asset in enumerate(column)
    ]
    return Graph(
        width=len(columns) * (WIDTH + GAP_X) - GAP_X,
        height=max(map(len, columns.values())) * (HEIGHT + GAP_Y) - GAP_Y,
        boxes=boxes,
        links=list(_links(boxes)),
        assets=assets,
    )


def _assets(proof: Proof) -> list[Asset]:
    """What changes, then downstream, then upstream. In each hop the worst affected come first."""
    evidence, upstream = proof.evidence, proof.evidence_notes.upstream
    if not (evidence and proof.impact):
        return []
    roots = [
        Consumer(
            id=changed.dataset.urn,
            kind="dataset",
            origin="catalog",
            name=changed.table.qualified,
            owners=tuple(owner.id for owner in changed.owners),
        )
        for changed in evidence.tables
        if changed.dataset
    ]
    downstream = [consumer for consumer in evidence.consumers if consumer.hops]
    names = {each.id: each.name or each.id for each in (*upstream, *downstream, *roots)}
    effects = {finding.id: finding.effect for finding in proof.impact.findings}

    def asset(each: Consumer, hop: int, effect: str) -> Asset:
        owners = ", ".join(owner.split(":")[-1] for owner in each.owners) or "no owner"
        routes = [Route(id, names.get(id, id), id in each.by_column) for id in each.fed_by]
        return Asset(each.id, names[each.id], hop, effect, owners, routes)

    def order(each: Consumer) -> tuple[int, int, str]:
        return each.hops or 0, -severity(effects.get(each.id, "unaffected")), each.precision or ""

    return [
        *(asset(root, 0, "changed") for root in roots),
        *(asset(c, c.hops or 0, effects.get(c.id, "")) for c in sorted(downstream, key=order)),
        *(asset(c, -(c.hops or 0), "") for c in sorted(upstream, key=order)),  # never affected
    ]


def _links(boxes: list[Box]) -> Iterator[tuple[str, bool]]:
    upstream = {box.asset.id: box for box in boxes if box.asset.hop <= 0}
    downstream = {box.asset.id: box for box in reversed(boxes) if box.asset.hop >= 0}
    for far in boxes:
        is_upstream = far.asset.hop < 0
        for route in far.asset.routes:
            if near := (upstream if is_upstream else downstream).get(route.id):
                yield _curve(far, near) if is_upstream else _curve(near, far), route.by_column


def _curve(source: Box, target: Box) -> str:
    x1, y1, x2, y2 = source.x + WIDTH, source.y + HEIGHT // 2, target.x, target.y + HEIGHT // 2
    return f"M{x1} {y1}C{x1 + GAP_X // 2} {y1} {x2 - GAP_X // 2} {y2} {x2} {y2}"


def _tail(text: str) -> str:
    return text if len(text) <= _LETTERS else "…" + text[1 - _LETTERS :]


def _head(text: str) -> str:
    return text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…"
