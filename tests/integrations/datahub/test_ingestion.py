"""DataHub's own `postgres` source writes the catalog, from a real database."""

import json
import os
import subprocess
import sys

from support.project import ORDERS, check, effects, upsert

from rehearsal_pipeline.report.wording import in_words


def test_a_rename_is_proven_from_the_file_that_ingestion_writes(tmp_path, database):
    database.execute(
        f"""{ORDERS} ALTER TABLE shop.orders ADD weight float8, ADD tags text[], ADD at timestamptz;
        CREATE VIEW shop.large AS SELECT id FROM shop.orders WHERE total > 100;
        CREATE VIEW shop.totals AS SELECT sum(total) AS total FROM shop.orders"""
    )
    (tmp_path / "catalog").mkdir()
    uri = f"postgresql+psycopg2://postgres@/{database.name}?host={database.socket}"
    recipe = {
        "source": {
            "type": "postgres",
            "config": {"sqlalchemy_uri": uri, "database": database.name, "host_port": "unused"},
        },
        "sink": {"type": "file", "config": {"filename": str(tmp_path / "catalog/ingested.json")}},
    }
    program = f"""from datahub.ingestion.run.pipeline import Pipeline
pipeline = Pipeline.create({recipe!r}); pipeline.run(); pipeline.raise_from_status()"""
    private = {"HOME": str(tmp_path), "DATAHUB_TELEMETRY_ENABLED": "false"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | private, check=True)
    urn = f"urn:li:dataset:(urn:li:dataPlatform:postgres,{database.name}.shop.orders,PROD)"
    owners = {"owners": [{"owner": "urn:li:corpuser:sample.owner", "type": "TECHNICAL_OWNER"}]}
    (tmp_path / "catalog/owners.json").write_text(json.dumps([upsert(urn, "ownership", owners)]))

    for source in ((), (database.dsn(),)):
        queries = {"q": "SELECT total FROM shop.orders"}
        proof = check(tmp_path, None, queries, catalog="catalog", source=source)
        assert proof.state == "verified", in_words(proof.reason)
        assert effects(proof) == {
            "query:q": "breaks",
            "view:shop.large": "unaffected",
            "view:shop.totals": "unaffected",
        }
        precision = {c.id: c.precision for c in proof.evidence.consumers if c.hops}
        assert precision == {"view:shop.large": "table", "view:shop.totals": "column"}
