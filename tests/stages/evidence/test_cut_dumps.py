"""A dump that stopped early is refused, wherever it was cut, and a whole one never is."""

import re
import subprocess

import pytest
from support.project import ORDERS

from rehearsal_pipeline.model.errors import IncompleteDump
from rehearsal_pipeline.monitor.sweep import sweep
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.stages.evidence.sources import read_sources
from rehearsal_pipeline.workspace.settings import Settings

TITLE, LAST_LINE = "-- PostgreSQL database dump", "-- PostgreSQL database dump complete"
# The closing line also stands in a function, in a comment and in a row, where it closes nothing.
SCHEMA = f"""
CREATE FUNCTION one() RETURNS int LANGUAGE sql AS $$\n--\n{LAST_LINE}\n--\nSELECT 1 $$;
CREATE TABLE notes (line text);
COMMENT ON TABLE notes IS '\n{LAST_LINE}\n{TITLE}\n';
INSERT INTO notes VALUES ('{LAST_LINE}'), ('it''s'), ('---- create above / drop below ----');
CREATE VIEW lines AS SELECT line FROM notes;
"""
VERSIONS = "INSERT INTO \"schema_migrations\" (version) VALUES\n('20240101000000');\n"


@pytest.fixture(scope="module")
def dump(server):
    database = server.another()
    database.execute(SCHEMA)
    return database.dump()


def is_refused(text):
    try:
        Dump().read_whole("schema.sql", text)
    except IncompleteDump:
        return True
    return False


def without(pattern, text):
    return re.sub(rf"(?m)^({pattern}).*\n", "", text)


def as_rails_saves(dump):
    return without(r"\\(un)?restrict", dump[dump.index("SET statement_timeout") :])


def test_a_cut_at_any_character_is_noticed(dump):
    whole = dump.rindex(LAST_LINE) + len(LAST_LINE)
    assert [n for n in range(len(dump) + 1) if is_refused(dump[:n]) != (n < whole)] == []


def test_so_is_one_between_the_databases_of_pg_dumpall(server, dump):
    command = [server.bin / "pg_dumpall", "--dbname", server.dsn(), "--exclude-database=db_*"]
    cluster = subprocess.check_output(command, text=True)
    assert not is_refused(cluster)
    assert is_refused(cluster[: cluster.rindex(LAST_LINE)] + LAST_LINE + "\n--\n")
    assert is_refused(cluster[: cluster.index("CREATE ROLE")])


def test_a_whole_dump_does_not_cover_for_a_cut_one_in_the_same_file(dump):
    assert not is_refused(dump + dump)
    for end in ("CREATE VIEW", "line text"):
        cut = dump[: dump.index(end)]
        assert is_refused(cut + dump)
        assert is_refused(dump + cut)
        assert is_refused(as_rails_saves(dump) + cut)


def test_what_tools_make_of_a_whole_dump_is_taken(dump):
    rails = as_rails_saves(dump)
    forms = {
        "Rails": f'{rails}SET search_path TO "$user", public;\n\n{VERSIONS}',
        "Rails, tidied": rails[: rails.rindex(LAST_LINE)] + VERSIONS,
        "dbmate": f"{rails}\n--\n-- Dbmate schema migrations\n--\n\n{VERSIONS}",
        "Supabase": "\n\n" + without(r"--|\\(un)?restrict", dump) + "RESET ALL;\n",
        "no comments": without("--", dump),
        "no settings": without(r"SET|--|\\(un)?restrict", dump),
        "no keys": without(r"\\(un)?restrict", dump),
        "rows appended": dump + "INSERT INTO public.notes VALUES ('more')",
        "CRLF": dump.replace("\n", "\r\n"),
        "by hand": f"{TITLE}s are slow, so this is by hand\nSET statement_timeout = 0;\n{ORDERS}"
        "-- Name: t; Type: TABLE; Schema: public; Owner: -\nCREATE TABLE t ()",
    }
    assert [name for name, text in forms.items() if is_refused(text)] == []


def test_a_cut_is_noticed_without_the_title_where_anything_shows_it(dump):
    rails = as_rails_saves(dump)
    assert is_refused(rails[: rails.index("CREATE VIEW")])
    keyed = "\\restrict key\n" + without("--", rails)
    assert is_refused(keyed[: keyed.index("CREATE VIEW")])
    bare = without("--", rails)
    for inside in ("SELECT 1", "line text", "it's", "\\.", "FROM public.notes"):
        assert is_refused(bare[: bare.index(inside)]), inside


def test_an_empty_file_is_refused_unless_it_is_a_migration(tmp_path, dump):
    (tmp_path / "migrations").mkdir()
    names = ("views.sql", "1_views.sql", "1_a.up.sql", "V1__a.sql", "migrations/1_a.sql")
    for name in names:
        (tmp_path / name).write_text("\n")
    (tmp_path / "schema.sql").write_text(dump)
    read_sources(Settings(root=tmp_path, source=("schema.sql", *names[2:])))
    for name in names[:2]:
        with pytest.raises(IncompleteDump, match=f"{name} looks like .* it is empty"):
            read_sources(Settings(root=tmp_path, source=("schema.sql", name)))


def test_the_sweep_calls_a_cut_dump_neither_clean_nor_drift(verified):
    file = verified.root / "schema.sql"
    whole = file.read_text()
    for cut in (whole, whole[: whole.index("CREATE VIEW")]):
        file.write_text(f"--\n{TITLE}\n--\n{cut}")
        [swept] = sweep(verified.workspace)
        assert (swept.outcome, "stopped early" in swept.reason) == ("unchecked", True)
    file.write_text(f"--\n{TITLE}\n--\n{whole}\n--\n{LAST_LINE}\n--\n")
    assert [swept.outcome for swept in sweep(verified.workspace)] == ["clean"]
