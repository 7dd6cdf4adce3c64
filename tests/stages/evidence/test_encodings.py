"""A file is read by its byte-order mark, and a dump also in the encoding that it declares."""

import subprocess
from pathlib import Path

import pytest
from support.project import ORDERS, effects, remarks, rename, run_until, settings_for

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.files.dump_encoding import decode_dump
from rehearsal_pipeline.workspace.settings import Settings

# In SJIS and BIG5, the second byte of 表 and of 功 is a backslash.
WORDS = {
    "größe": "UTF8 LATIN1 LATIN2 LATIN3 LATIN4 LATIN5 LATIN6 LATIN7 LATIN8 LATIN9 LATIN10",
    "prix€": "LATIN9 WIN874 WIN1250 WIN1252 WIN1253 WIN1254 WIN1255 WIN1256 WIN1257 WIN1258",
    "цена": "WIN866 WIN1251 KOI8R KOI8U ISO_8859_5",
    "سعر": "ISO_8859_6",
    "τιμή": "ISO_8859_7",
    "מחיר": "ISO_8859_8",
    "表示": "EUC_JP EUC_JIS_2004 SJIS SHIFT_JIS_2004 EUC_CN GBK GB18030",
    "成功": "BIG5",
    "가격": "EUC_KR UHC",
}
PATH = Path("schema.sql")


def declaring(encoding):
    return f"SET client_encoding = '{encoding}';\n".encode()


def dump_of(database, *options):
    return subprocess.check_output([database.bin / "pg_dump", *options, database.dsn()])


def test_each_encoding_is_read_as_postgresql_writes_it(database):
    with database.connect() as connection:
        for word, encodings in WORDS.items():
            for encoding in encodings.split():
                [data] = connection.execute(
                    "SELECT convert_to(%s, %s)", [word, encoding]
                ).fetchone()
                text = decode_dump(declaring(encoding) + b"SELECT '" + data + b"';", PATH)
                assert text.endswith(f"'{word}';"), encoding


@pytest.mark.parametrize(("word", "encoding"), [("größe", "LATIN1"), ("表示", "SJIS")])
def test_a_name_in_such_a_dump_is_the_name_in_a_utf8_query(tmp_path, database, word, encoding):
    database.execute(f"CREATE TABLE t (id int, {word} text); INSERT INTO t VALUES (1, '{word}')")
    (tmp_path / "dump.sql").write_bytes(dump_of(database, f"--encoding={encoding}"))
    queries = {"reads": f"SELECT {word} FROM t", "spared": "SELECT id FROM t"}
    settings = settings_for(tmp_path, None, queries, source=("dump.sql",))
    proof = run_until("impact", rename("public.t", word, "size"), settings)
    assert effects(proof) == {"query:reads": "breaks", "query:spared": "unaffected"}
    assert "not loaded" not in remarks(proof)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("declared", ["UTF8", "LATIN1"])
def test_a_byte_order_mark_wins_over_the_declaration(codec, declared):
    text = declaring(declared).decode() + "SELECT 'größe';\n"
    assert decode_dump(("\ufeff" + text.replace("\n", "\r\n")).encode(codec), PATH) == text


def test_a_declaration_holds_until_the_next_and_only_as_a_statement():
    quoted = b"SELECT $$\n" + declaring("KOI8R") + b"\xf6$$;\n"
    data = (
        b"-- \xf6\nset client_encoding to latin1;\n" + quoted + declaring("UTF8") + b"-- \xc3\xb6"
    )
    assert decode_dump(data, PATH).count("ö") == 3


def test_sql_ascii_may_hold_any_bytes():
    text = decode_dump(declaring("SQL_ASCII") + b"SELECT '\xc3\xb6', '\xf6';", PATH)
    assert text.endswith("'ö', '\ufffd';")


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"", "is not UTF-8 text"),
        (declaring("UTF8"), "is not UTF-8 text"),
        (declaring("WIN1252"), "declares the encoding WIN1252"),
        (declaring("MULE_INTERNAL"), "declares the encoding MULE_INTERNAL"),
    ],
)
def test_no_encoding_is_guessed(start, message):
    with pytest.raises(InvalidInput, match=message):
        decode_dump(start + b"SELECT '\x81';", PATH)


def test_a_query_file_in_utf16_is_judged_and_the_patch_leaves_it_alone(tmp_path):
    query = "SELECT total FROM shop.orders;\r\n"
    settings_for(tmp_path, ORDERS, {"narrow": query})
    (wide := tmp_path / "queries/wide.sql").write_bytes(query.encode("utf-16"))
    settings = Settings(root=tmp_path, source=("schema.sql",), queries=("queries",))
    proof = run_until("packet", rename(), settings)
    assert effects(proof) == {"query:narrow": "breaks", "query:wide": "breaks"}
    patch = proof.artifacts["consumers.patch"].encode()
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, check=True)
    assert wide.read_bytes() == query.encode("utf-16")
    for patched in ("queries/narrow.sql", "rehearsal/queries/wide.sql"):
        assert "grand_total" in (tmp_path / patched).read_text()


def test_a_dump_that_was_converted_to_utf8_still_declares_what_it_was():
    text = "SET client_encoding = 'LATIN1';\nCREATE TABLE größe ();"
    assert decode_dump(text.encode(), Path("dump.sql")) == text
