"""DataHub's own `postgres` source writes the catalog, from a real database."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from support.project import ORDERS, check, check_impact, effects

from rehearsal_pipeline.catalog.client.files import FileCatalog
from rehearsal_pipeline.catalog.rebuild import schema_statements
from rehearsal_pipeline.report.wording import in_words

MANUAL = Path(__file__).parents[3] / "docs/datahub.md"
QUERIES = {"q": "SELECT total FROM shop.orders"}
# A column of each type that a table can have, and of its array.
EVERY_TYPE = """
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
    CREATE TYPE shop."Mood" AS ENUM ('calm');
    CREATE TYPE shop.span AS RANGE (subtype = float8);
    CREATE DOMAIN shop.code AS varchar(3);
    CREATE DOMAIN shop.large_object AS oid;
    CREATE DOMAIN shop.counts AS int[];
    CREATE DOMAIN shop.temper AS shop."Mood";
    CREATE TYPE shop.pair AS (a int, b text);
    DO $$ DECLARE t record; BEGIN
        FOR t IN
            SELECT own.oid, own.typname FROM pg_type own
            JOIN pg_type element ON element.oid = coalesce(nullif(own.typelem, 0), own.oid)
            WHERE element.typtype <> 'p' AND (element.typrelid = 0 OR element.typname = 'pair')
        LOOP
            EXECUTE format('ALTER TABLE shop.orders ADD %I %s', 'a_' || t.typname, t.oid::regtype);
        END LOOP;
    END $$
"""
# Ingestion spells each of these in a way of its own.
SPELLINGS = (
    'text COLLATE "C"',
    'character varying(3)[] COLLATE "POSIX"',
    "character(4) COLLATE ucs_basic",
    "numeric(12,3)",
    "double precision[]",
    "timestamp(2) with time zone",
    "interval day to second(3)",
    "bit varying(4)",
    "oid",
)


def transformers_in_the_manual():
    [recipe] = re.findall(r"```yaml\n( *transformers:.*?)```", MANUAL.read_text(), re.DOTALL)
    return yaml.safe_load(recipe)["transformers"]


def ingest(folder, database, transformers=()):
    (folder / "catalog").mkdir()
    uri = f"postgresql+psycopg2://postgres@/{database.name}?host={database.socket}"
    recipe = {
        "source": {
            "type": "postgres",
            "config": {"sqlalchemy_uri": uri, "database": database.name, "host_port": "unused"},
        },
        "transformers": list(transformers),
        "sink": {"type": "file", "config": {"filename": str(folder / "catalog/ingested.json")}},
    }
    program = f"""from datahub.ingestion.run.pipeline import Pipeline
pipeline = Pipeline.create({recipe!r}); pipeline.run(); pipeline.raise_from_status()"""
    private = {"HOME": str(folder), "DATAHUB_TELEMETRY_ENABLED": "false"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | private, check=True)


def test_a_rename_is_proven_from_the_file_that_ingestion_writes(tmp_path, database):
    database.execute(
        f"""{ORDERS} ALTER TABLE shop.orders ADD weight float8, ADD tags text[], ADD at timestamptz;
        CREATE VIEW shop.large AS SELECT id FROM shop.orders WHERE total > 100;
        CREATE VIEW shop.totals AS SELECT sum(total) AS total FROM shop.orders"""
    )
    ingest(tmp_path, database, transformers_in_the_manual())
    for source in ((), (database.dsn(),)):
        proof = check(tmp_path, None, QUERIES, catalog="catalog", source=source)
        assert proof.state == "verified", in_words(proof.reason)
        assert effects(proof) == {
            "query:q": "breaks",
            "view:shop.large": "unaffected",
            "view:shop.totals": "unaffected",
        }
        precision = {c.id: c.precision for c in proof.evidence.consumers if c.hops}
        assert precision == {"view:shop.large": "table", "view:shop.totals": "column"}


def test_ingestion_alone_names_no_owner_and_the_reason_says_what_to_do(tmp_path, database):
    database.execute(ORDERS)
    ingest(tmp_path, database)
    proof = check(tmp_path, None, QUERIES, catalog="catalog", source=(database.dsn(),))
    assert proof.state == "review_required"
    assert "no owner of shop.orders who could sign. In DataHub, add" in in_words(proof.reason)


def test_a_fresh_ingestion_agrees_on_every_type_and_a_stale_one_does_not(tmp_path, database):
    def evidence():
        source = (database.dsn(),)
        return check_impact(tmp_path, None, QUERIES, catalog="catalog", source=source).evidence

    def mismatches(found):
        return "".join(in_words(g.text) for g in found.gaps if g.code == "schema_mismatch")

    database.execute(ORDERS + EVERY_TYPE)
    ingest(tmp_path, database)
    fresh = evidence()
    assert len(fresh.table.columns) == len(fresh.dataset.columns) > 150
    assert mismatches(fresh) == ""
    database.execute(
        """ALTER TABLE shop.orders
        ALTER a_oid TYPE bigint, ALTER a_text TYPE oid USING 0, ALTER a_date TYPE text"""
    )
    stale = mismatches(evidence())
    assert "a_oid is bigint in the database and OID in the catalog" in stale
    assert "a_text is oid in the database and TEXT in the catalog" in stale
    assert "a_date is text in the database and DATE in the catalog" in stale


def test_a_table_is_rebuilt_with_the_types_and_collations_that_were_ingested(tmp_path, database):
    columns = ", ".join(f"ADD c{number} {kind}" for number, kind in enumerate(SPELLINGS))
    database.execute(f"{ORDERS} ALTER TABLE shop.orders {columns}")
    ingest(tmp_path, database)
    rebuilt, real = (
        check_impact(tmp_path, None, QUERIES, catalog="catalog", source=source).evidence
        for source in ((), (database.dsn(),))
    )
    assert [(c.name, c.type) for c in rebuilt.table.columns] == [
        (c.name, c.type) for c in real.table.columns
    ]
    assert [gap.code for gap in rebuilt.gaps if gap.severity == "missing"] == []
    statements = schema_statements(FileCatalog(tmp_path / "catalog"), None)
    assert re.findall(r'COLLATE "(.+?)"', " ".join(statements)) == ["C", "POSIX", "ucs_basic"]
