"""Each of pg_dump's formats gives what its plain text gives."""

import gzip
import lzma
import subprocess
import tarfile

import pytest
from support.project import cli

from rehearsal_pipeline.model.errors import IncompleteDump, InvalidInput
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.stages.evidence import dump_files
from rehearsal_pipeline.stages.evidence.sources import read_sources
from rehearsal_pipeline.workspace.settings import Settings

SCHEMA = """CREATE SCHEMA app; CREATE TABLE app.parcel (id int PRIMARY KEY, label text);
    INSERT INTO app.parcel SELECT n, 'Zoë ' || md5(n::text) FROM generate_series(1, 500) n;
    CREATE VIEW app.labels AS SELECT label FROM app.parcel;"""


def dumped(database, file, *options, programs=None):
    pg_dump = (programs or database.bin) / "pg_dump"
    subprocess.run([pg_dump, *options, "-f", file, database.dsn()], check=True)
    return file


def read(source):
    return read_sources(Settings(source=(str(source),))).dump


def contents(dump):
    made = [step.sql for step in dump.schema if not step.sql.startswith(("SET", "SELECT"))]
    return dump.named_major, made, [(step.sql, step.copy_data) for step in dump.rows]


@pytest.fixture(scope="module")
def parcels(server):
    database = server.another()
    database.execute(SCHEMA + f"ALTER DATABASE {database.name} SET search_path = app")
    return database


@pytest.mark.parametrize("major", [None, 18])
def test_each_format_gives_the_same_schema_and_rows(tmp_path, parcels, major):
    programs = postgresql.locate(major).bin if major else None
    plain = contents(read(dumped(parcels, tmp_path / "plain", programs=programs)))
    assert "Zoë" in plain[2][0][1]
    for name, options in {"c": ["-Fc"], "d": ["-Fd"], "t": ["-Ft"], "z": ["-Z5"]}.items():
        dump = read(dumped(parcels, tmp_path / name, *options, programs=programs))
        assert contents(dump) == plain
        assert (dump.locale.search_path == "app") == (name != "z")
    (tmp_path / "t.gz").write_bytes(gzip.compress((tmp_path / "t").read_bytes()))
    assert contents(read(tmp_path / "t.gz")) == plain


@pytest.mark.parametrize("options", ["-Fc", "-Ft", "-Z5"])
def test_a_cut_file_is_refused(tmp_path, parcels, options):
    whole = dumped(parcels, tmp_path / "whole", options).read_bytes()
    for size in (20, 600, len(whole) // 2):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(InvalidInput if size == 20 else IncompleteDump):
            read(tmp_path / "cut")


@pytest.mark.parametrize("options", ["-Fc", "-Fd", "-Z9"])
def test_the_limit_is_on_the_sql_that_comes_out(tmp_path, parcels, monkeypatch, options):
    file = dumped(parcels, tmp_path / "dump", options)
    monkeypatch.setattr(dump_files, "MAX_DUMP_BYTES", 18_000)
    with pytest.raises(InvalidInput, match="--schema-only"):
        read(file)


def test_what_is_no_dump_is_named(tmp_path):
    (tmp_path / "s.xz").write_bytes(lzma.compress(b"SELECT 1"))
    with tarfile.open(tmp_path / "s.tar", "w") as archive:
        archive.add(tmp_path / "s.xz")
    for name, said in (("", "without toc.dat"), ("s.xz", "with xz"), ("s.tar", "did not write")):
        with pytest.raises(InvalidInput, match=said):
            read(tmp_path / name)


def test_a_gzipped_down_file_is_not_loaded(tmp_path):
    (tmp_path / "1_a.down.sql.gz").write_bytes(gzip.compress(b"DROP TABLE a;"))
    assert read(tmp_path / "1_a.down.sql.gz").schema == []


def test_standard_input_serves_a_check_that_reads_twice_and_no_stored_change(tmp_path):
    rename = "ALTER TABLE app.parcel RENAME label TO name"
    (tmp_path / "down.sql").write_text("DROP ROLE nobody;")  # so the whole script is judged too
    arguments = ["check", rename, "--down=down.sql", "--source=-", "--json"]
    done = cli(tmp_path, *arguments, stdin=SCHEMA, fresh=True)
    assert done.returncode == 1 and "view:app.labels" in done.stdout
    assert done.stderr.count("Loading the schema") == 2
    done = cli(tmp_path, "submit", rename, stdin=SCHEMA, env={"REHEARSAL_SOURCE": "-"})
    assert done.returncode == 2 and "only once" in done.stderr


def test_the_schema_of_a_url_is_the_search_path(parcels):
    url = f"postgresql+psycopg://postgres@/{parcels.name}?host={parcels.socket}&schema=Other&pool=5"
    assert read(url).locale.search_path == '"Other"'
