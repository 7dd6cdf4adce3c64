"""The proof of a migration that has something of every kind, built without a server."""

from rehearsal_pipeline.model.hazards import Acceptance, Hazard, RowCount
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import (
    ChangedObject,
    ChangedTable,
    Column,
    Consumer,
    Evidence,
    Owner,
    Table,
)
from rehearsal_pipeline.model.records.impact import (
    Advice,
    Finding,
    Impact,
    ImpactNotes,
    ObservedStatement,
    ObservedTransaction,
    UnjudgedStatement,
)
from rehearsal_pipeline.model.records.packet import SIGNED, Packet
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.records.results import Rehearsal, Rollback
from rehearsal_pipeline.model.snapshot import EvidenceNotes, StatementCounts
from rehearsal_pipeline.policy.decision import decide
from support.project import saying

PASSWORD, ROW = "hunter2", "ann@example.org"
UP = f"""\
-- rehearsal: accept destroys_data because it is archived
BEGIN;
CREATE INDEX by_total ON shop.orders (total);
ALTER TABLE shop.orders
    ALTER total SET NOT NULL,
    DROP COLUMN region;
COMMIT;
CREATE ROLE reader PASSWORD '{PASSWORD}';
INSERT INTO shop.people VALUES ('{ROW}');
\\set pw {PASSWORD}
"""
DOWN = "ALTER TABLE shop.orders ADD region text;\n"
ORDERS = "shop.orders"


def migration_proof(text="It is so.", name="by_region", copies=1):
    """`text` is in every sentence, and `name` names a consumer, of which there are `copies`."""
    said = saying(text)
    accepted = Acceptance(rule="destroys_data", reason=f"it is archived. {text}", line=1)
    count = RowCount(table=ORDERS, sql="SELECT count(*) FROM shop.orders WHERE total IS NULL")
    words = {"reason": said, "way_out": saying("Do otherwise.")}
    hazards = (
        Hazard(rule="stalls_reads", table=ORDERS, line=4, **words),
        Hazard(rule="depends_on_rows", table=ORDERS, line=5, count=count, **words),
        Hazard(rule="destroys_data", table=ORDERS, line=6, accepted=accepted, **words),
        Hazard(rule="down_differs", difference=(f"+ CREATE INDEX by_total {text}",), **words),
    )
    broken = [f"query:{name}{number or ''}" for number in range(copies)]
    findings = (
        *(Finding(id=each, effect="breaks", reason=said, line=6) for each in broken),
        Finding(id="query:export", effect="changes", reason=said, line=6, accepted=accepted),
        Finding(id="query:all", effect="unaffected", reason=said, widens=True),
    )
    impact = Impact(
        script=UP,
        findings=findings,
        hazards=hazards,
        unjudged=(UnjudgedStatement(line=10, statement="\\set", reason=said),),
        advice=(Advice(rule="no_lock_timeout", reason=said, line=3),),
    )
    evidence = _evidence(findings, text)
    plan = Plan(kind="migration", migration=UP, validation="", rollback=DOWN)
    return Proof(
        request=MigrationRequest(operation="migration", name="m.sql", up=UP, down=DOWN),
        evidence=evidence,
        impact=impact,
        packet=Packet(decision=decide(evidence, impact, plan), plan=plan, artifacts={}),
        rehearsal=Rehearsal(checks=()),
        rollback=Rollback(checks=()),
        artifacts=dict.fromkeys(SIGNED, "") | {"migration.sql": UP, "rollback.sql": DOWN},
        evidence_notes=EvidenceNotes(
            seen=StatementCounts(statements=3, on_table=3), row_estimates={ORDERS: 1_200_000}
        ),
        impact_notes=ImpactNotes(transactions=_transactions()),
    )


def _evidence(findings, text):
    columns = (Column(name="total", type="numeric"), Column(name="region", type="text"))
    orders = Table(schema_name="shop", name="orders", columns=columns)
    owner = Owner(id="ann", origin="database", principals=("ann",))
    table = {"kind": "object", "type": "table", "name": ORDERS}
    return Evidence(
        engine=0,
        schema_origin="database",
        postgres_major=16,
        source_major=16,
        tables=(ChangedTable(table=orders, owners=(owner,)),),
        objects=(
            ChangedObject(**table, part="index by_total", change="added", after=text, line=3),
            ChangedObject(**table, part="column region", change="dropped", column="region", line=6),
        ),
        consumers=tuple(Consumer(id=f.id, kind="query", origin="query_file") for f in findings),
    )


def _transactions():
    whole = {"scans": (ORDERS,), "stalls": (ORDERS,)}
    index = ObservedStatement(line=3, statement="CREATE INDEX", locks={ORDERS: "Share"}, **whole)
    alter = ObservedStatement(
        line=4, statement="ALTER TABLE", locks={ORDERS: "AccessExclusive"}, **whole
    )
    insert = ObservedStatement(line=9, statement="INSERT", locks={"shop.people": "RowExclusive"})
    return ObservedTransaction(statements=(index, alter)), ObservedTransaction(statements=(insert,))
