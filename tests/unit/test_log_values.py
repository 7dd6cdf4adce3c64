"""Values in the places of a log where names are expected."""

from rehearsal_pipeline.sql.files.server_log import read_log

PREFIX = "2026-01-01 10:00:00.000 UTC [7] "
REFUSED = "SELECT id FROM orders WHERE status = SECRET.x"
LINES = [
    "LOG:  statement: SELECT note FROM orders /*route='/reset/SECRET/2026-01-01T10:00'*/",
    "LOG:  statement: SELECT total FROM orders /*route='/orders/:id'*/",
    f"LOG:  statement: {REFUSED}",
    'ERROR:  missing FROM-clause entry for table "secret" at character 38',
    f"STATEMENT:  {REFUSED}",
]


def test_neither_a_path_with_a_colon_nor_an_unquoted_value_is_kept(tmp_path):
    (tmp_path / "pg.log").write_text("".join(f"{PREFIX}{line}\n" for line in LINES))
    kept = repr(read_log(tmp_path / "pg.log").shapes)
    assert "/orders/:id" in kept and "/reset…" in kept
    assert "secret" not in kept.lower()
