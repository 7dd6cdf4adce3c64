"""Secrets and people's values reach no output, and what is left means what it did."""

import gzip
import random
import re
import string
from pathlib import Path

import pytest
from support.dbt_projects import SOURCE, write_project
from support.project import (
    ORDERS,
    ORDERS_URN,
    check,
    check_packet,
    cli,
    deploy,
    effects,
    request,
    rules,
    upsert,
)

from rehearsal_pipeline.dbt.project import read_project
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.names import dollar_quote, literal
from rehearsal_pipeline.sql.redaction.recorded import WITHHELD, without_values
from rehearsal_pipeline.sql.redaction.secrets import (
    MASK,
    setting_without_secrets,
    without_secrets,
    yaml_without_secrets,
)
from rehearsal_pipeline.sql.syntax import try_parse

# `§` is where a secret goes.
CONNECTIONS = [
    "host=h dbname=d password=§",
    "password=§ host=h",
    "password=§",
    "host = h  password = §",
    "HOST=h PassWord=§",
    "host=h\n  user=u\n  password=§\n",
    "host=h password='§ §'",
    "host='h'password='§\\'§' user=u",
    "host=h password=§\\ §",
    "host=h password=§(§,§;§--§/*§",
    "host=h password=$§ sslpassword=%§",
    "postgresql://u:§@h/d",
    "postgres://:§%2F§@h:5432,i/d",
    "postgresql://u:§@§@h/d",
    "postgresql://u:§'§/§@h",
    "postgresql://u@h/d?password=§",
    "jdbc:postgresql://h/d?user=u&PASSWORD=§&ssl=true",
    "https://h/hook?access_token=§",
    "Server=h;Uid=u;Pwd=§ §;",
    "PGPASSWORD=§ psql",
    "postgresql://me@corp:§@h/d",
    "Host=h; Password=§; Database=d",
    "Host=h;Username=u;Password = §;",
    '{"host": "h", "password": "§"}',
    "Authorization: Bearer a1.§",
    "u:§@tcp(h:3306)/d",
    "u/§@//h:1521/d",
]
EXPRESSIONS = [
    "'host=h ' || 'user=u password=§'",
    "'host=h password=' || '§' || ' user=u'",
    "(('host=h '::text || 'password='::text) || '§'::text)",
    "set_config('app.password', '§', false)",
    "'host=h pass' || 'word=§' || '§'",
    "'host=' || note || ' password=§'",
    "'host=h password=' /* why */ || quote_literal('§ §')",
    "'host=h password='::text || ('§')::text",
    "'host=h password=§'\n'§'",
    "'postgresql://' || note || ':' || '§' || '@h'",
    "E'host=h\\npassword=\\'§ §\\''",
    "format('host=%s password=%s', note, '§')",
    "pg_catalog.format('host=%2$s password=%1$L', '§ §', note)",
    "concat('host=h password=', '§')",
    "concat_ws(' ', 'host=h', 'password=§')",
    "note /* host=h password=§ */",
    "note -- don't use password='§'\n",
    "note -- postgres://u:§@h\n",
]
ORDINARY = [
    "SELECT 1 FROM t WHERE password = $1",
    "SELECT 1 FROM t WHERE host=h AND password=total AND port=5",
    "SELECT 1 FROM t WHERE password = 'x' AND token='y'",
    "UPDATE t SET password = crypt($1, gen_salt('bf')), host = h",
    "UPDATE t SET host=h, password=total, user_id=5",
    "UPDATE t SET host = lower(h), password = %(password)s WHERE user_id = :id",
    "SELECT f(password => total), password, 'x' AS secret FROM t",
    "SELECT 'UPDATE t SET ' || 'password = ' || quote_literal(total)",
    "SELECT 'password = crypt($1, salt)', ' password = $2', ' password = NULL'",
    "SELECT format('host=%s password=%s', host, total), 'host=h password=' || total || ' port=1'",
    "SELECT url LIKE '%password=%', 'http://h:8080/a@b', 'postgres://u@h/d' FROM t",
    "SELECT 'host=h password={{ var(\"p\") }}'",
    "UPDATE t SET -- user_id = 5\n  password = total",
    """SELECT '{"a":"https://h","b":"me@h"}', 'http://h:' || port || '/a@b'""",
    "BEGIN host = h; password = total; port = 1; END",
    "BEGIN host=h;\npassword=total; END",
]


class Planter:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def plant(self, text):
        """Each secret can be told from all else, and so can a piece of one."""
        letters = lambda: "".join(self.random.choices(string.ascii_letters, k=5))  # noqa: E731
        return re.sub("§", lambda _: f"zqxjkvwz{letters()}zqxjkvwz", text)

    def quoted(self, text):
        escaped = "E'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
        return self.random.choice([literal(text), dollar_quote(text), escaped])

    def expression(self):
        forms = [*EXPRESSIONS, *map(self.quoted, CONNECTIONS)]
        return self.plant(self.random.choice(forms))


@pytest.mark.parametrize("seed", range(4))
def test_each_spelling_of_a_password_goes_at_each_depth_of_quoting(seed):
    planter = Planter(seed)
    for form in [*EXPRESSIONS, *map(planter.quoted, CONNECTIONS)]:
        sql = planter.plant(f"SELECT dblink_connect({form}), total FROM t")
        for _ in range(4):
            masked = without_secrets(sql)
            assert "zqxjkvwz" not in masked, sql
            assert try_parse(masked) is not None, sql
            assert (masked.count("total"), masked.count("\n")) == (1, sql.count("\n"))
            assert without_secrets(masked) == masked
            sql = f"SELECT run({planter.quoted(sql)})"


@pytest.mark.parametrize(
    "text",
    [
        "DECLARE pw CONSTANT text := '§'; BEGIN PERFORM f('host=h password=' || pw); END",
        "ALTER ROLE r LOGIN PASSWORD '§'",
        "CREATE USER MAPPING FOR r SERVER s OPTIONS (\"user\" 'u', password '§')",
        "EXECUTE format('ALTER ROLE %I PASSWORD %L', r, '§')",
        "It's password='§' for short.",
        "Cannot read host=h password=§: no such file.",
        "It's at postgres://u:§@h/d, or say it's host=h password='§'.",
        '{% set link = "host=h password=§" %}',
        '\\connect "host=h password=§"',
        "SELECT 'never closed: host=h password=§",
    ],
)
def test_a_password_goes_from_other_statements_and_from_prose(text):
    assert "zqxjkvwz" not in without_secrets(Planter(0).plant(text))


@pytest.mark.parametrize("sql", ORDINARY)
def test_ordinary_sql_about_passwords_stays_as_it_is(sql):
    planter = Planter(0)
    for _ in range(3):
        assert without_secrets(sql) == sql
        sql = f"SELECT run({planter.quoted(sql)})"


def test_settings_and_yaml_lose_only_their_secrets():
    given = {"DBT_ENV_SECRET_A": "x", "DB_PASSWORD": "x", "LINK": "password=x", "TOKEN_TABLE": "x"}
    found = [setting_without_secrets(*pair) for pair in given.items()]
    assert found == [MASK, MASK, f"password={MASK}", "x"]
    text = """vars: {api_key: @, n: 1}\r\n  db_password: "@" # why\n  token: '@'\n  secret: @
    - name: password\n  is_secret: true\n  password: "{{ env_var('P') }}"\n  secret:\n    - a"""
    assert yaml_without_secrets(text.replace("@", "hush")) == text.replace("@", MASK)


def catalog_query(name, sql, platform="postgres"):
    urn, stamp = f"urn:li:query:{name}", {"time": 0, "actor": "urn:li:corpuser:unknown"}
    properties = {"statement": {"value": sql, "language": "SQL"}, "source": "SYSTEM"}
    return [
        upsert(urn, "queryProperties", properties | {"created": stamp, "lastModified": stamp}),
        upsert(urn, "querySubjects", {"subjects": [{"entity": ORDERS_URN}]}),
        upsert(urn, "dataPlatformInstance", {"platform": f"urn:li:dataPlatform:{platform}"}),
    ]


def test_the_catalogs_queries_are_judged_as_before_without_their_values(shop):
    postgres = [
        """SELECT date_trunc('day', placed_at), to_char(placed_at, 'YYYY §'), id / 98765, count(1)
           FROM shop.orders -- §
           GROUP BY 1, to_char(placed_at, 'YYYY §'), id / 98765 HAVING max({}) IS NULL""",
        """SELECT jsonb_build_object('§', {}), concat('§', id), CASE WHEN id > -98765 THEN 2.5 END
           FROM shop.orders
           WHERE placed_at > timestamp with time zone '2020-01-01' - interval '3' day""",
        "SELECT {} FROM shop.orders WHERE id = %s AND ship_to IN ('§', '§') LIMIT 98765",
        "SET application_name = '§'; UPDATE shop.orders SET ship_to = '§' WHERE {} = 98765",
        "CREATE VIEW public.v AS SELECT {} FROM shop.orders WHERE ship_to = $$§$$",
        "CREATE TABLE public.t AS SELECT {} FROM shop.orders WHERE ship_to = '§'",
    ]
    cases = [
        (sql.format(column), "postgres", effect)
        for sql in postgres
        for column, effect in (("total", "breaks"), ("id", "unaffected"))
    ]
    cases += [
        (
            "DO $$ BEGIN PERFORM total FROM shop.orders WHERE ship_to = '§'; END $$",
            "postgres",
            "unknown",
        ),
        (
            "SELECT total FROM {{ orders }} WHERE ship_to = '§' AND id = 98765",
            "postgres",
            "unknown",
        ),
        ('SELECT total FROM shop.orders WHERE a = "§" AND b = 98765 # §', "bigquery", "breaks"),
        ("SELECT id FROM shop.orders WHERE a = '§\\'§' // §", "snowflake", "unaffected"),
        ("SELECT id FROM shop.orders WHERE get(a, '§.total') > 1", "snowflake", "unknown"),
    ]
    shop.ingest(
        *(
            item
            for number, (sql, platform, _) in enumerate(cases)
            for item in catalog_query(f"ran{number}", sql.replace("§", "zqxjkvwz"), platform)
        )
    )
    sources = ("schema.sql", "rows.sql")
    proof = check(shop.root, None, source=sources, catalog="catalog")
    found = [(sql, effects(proof)[f"urn:li:query:ran{n}"]) for n, (sql, _, _) in enumerate(cases)]
    assert found == [(sql, effect) for sql, _, effect in cases]
    assert re.findall(r"zqxjkvwz|\b98765\b|2020-01-01", repr(proof)) == []


@pytest.mark.parametrize(
    ("sql", "dialect"),
    [("SELECT 'a\\'hush\\'b' FROM", None), ("SELECT 'hush", "snowflake"), ('a "hush"', "other")],
)
def test_a_statement_whose_values_cannot_be_found_is_withheld(sql, dialect):
    assert without_values(sql, dialect, (), set()) == WITHHELD


def function(name, expression):
    body = f"DECLARE note text; BEGIN PERFORM total, {expression} FROM shop.orders; END"
    return f"CREATE FUNCTION shop.{name}() RETURNS void LANGUAGE plpgsql AS {literal(body)};\n"


def plant_everywhere(shop, database, planter):
    secret, plant = planter.expression, planter.plant
    link = literal(plant("host=h password=§"))
    for role in ("shop_owner", "storefront", "eu_support"):
        database.psql(f"CREATE ROLE {role}")
    database.execute((shop.root / "schema.sql").read_text().replace("CREATE ROLE", "--"))
    database.execute(
        f"""{function("in_the_database", secret())}
        CREATE VIEW shop.linked AS SELECT total, {link} AS link FROM shop.orders;
        ALTER TABLE shop.orders ALTER ship_to SET DEFAULT {link};
        COMMENT ON COLUMN shop.orders.total IS {link}"""
    )
    database.keep_log()
    ran = """SELECT total INTO TEMP kept FROM shop.orders /* § */ WHERE ship_to = '§';
        EXPLAIN SELECT total FROM shop.orders WHERE ship_to = $$§$$;
        DO $$ BEGIN PERFORM 1 WHERE '§' = ''; END $$; SET application_name = '§'"""
    assert database.psql(plant(ran)).returncode == 0
    (shop.root / "more.sql").write_text(
        function("in_a_file", secret())
        + plant(
            f"""CREATE ROLE planted PASSWORD '§';
            CREATE SERVER s FOREIGN DATA WRAPPER w OPTIONS (a '§');
            CREATE VIEW shop.unloadable AS SELECT no_such_function({link});
            SELECT no_such_function({link}); INSERT INTO shop.carts (total) VALUES ('§');
            \\connect postgresql://u:§@h/{database.name}"""
        )
    )
    query = f"SELECT total, {secret()} FROM shop.orders, concat('') note"
    (shop.root / "queries/linked.sql").write_text(query)
    recorded = plant("SELECT total FROM shop.orders WHERE ship_to = '§' -- §")
    page = {"url": plant("https://u:§@h/?token=§"), "description": plant("host=h password=§")}
    page["createStamp"] = {"time": 0, "actor": "urn:li:corpuser:unknown"}
    shop.ingest(
        *catalog_query("ran", recorded),
        *catalog_query("elsewhere", recorded, "snowflake"),
        upsert(ORDERS_URN, "institutionalMemory", {"elements": [page]}),
    )
    shop.edit(
        "rehearsal.toml",
        '"schema.sql", "rows.sql"',
        plant(f'"{database.dsn()} password=§", "more.sql"'),
    )


def everything_under(folder):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        data = path.read_bytes()
        yield str(path), gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data


def leaks(outputs):
    """Each output that holds a secret, with what stands before it."""
    found = {name: re.findall(rb".{0,60}zqxjkvwz", data, re.IGNORECASE) for name, data in outputs}
    return {name: places for name, places in found.items() if places}


def test_a_secret_in_each_input_reaches_no_output(shop, database, tmp_path):
    planter, said = Planter(11), []
    plant_everywhere(shop, database, planter)
    out = tmp_path / "out"
    out.mkdir()

    def run(*arguments):
        done = cli(shop.root, *arguments)
        assert done.returncode in (0, 1), done.stderr
        said.append((" ".join(map(str, arguments)), (done.stdout + done.stderr).encode()))
        return done.stdout

    proof = shop.plan()
    judged = " ".join(effects(proof))
    for name in ("in_the_database", "in_a_file", "query:linked", "logged-", ":ran", ":elsewhere"):
        assert name in judged
    shop.sign(resolution="Looked at" if proof.state == "review_required" else None)
    run("run", shop.change)
    assert shop.proof.write_back
    for arguments in (["show", "--json"], ["ledger"], ["export", "--out", out / "bundle"]):
        run(*arguments)
    written = list(shop.root.glob("catalog/*.rehearsal.json"))
    assert written
    said += [(path.name, path.read_bytes()) for path in written]
    kept = dict(everything_under(shop.workspace.home))
    assert any(b"ASSET_MATERIALIZATION" in data for data in kept.values())
    assert any(name.endswith("report.html") for name in kept)
    # The rows that a source supplies are kept, apart from all that is shown or shared.
    assert [Path(name).parent.name for name in leaks(kept.items())] == ["rows"]
    assert leaks([*said, *everything_under(out)]) == {}


def test_a_dbt_project_is_read_without_its_secrets(tmp_path):
    planter = Planter(13)
    models = {f"m{n}": f"select {planter.expression()} from {SOURCE}" for n in range(20)}
    config = "name: sample\nvars:\n  api_token: §\n  link: 'password=§'\n# postgres://u:§@h\n"
    root = write_project(tmp_path, models, config=("dbt_project.yml", planter.plant(config)))
    env = {"LINK": planter.plant("postgres://u:§@h"), "DBT_ENV_SECRET_A": planter.plant("§")}
    project, _ = read_project(root, None, env)
    assert (len(project.files), set(project.env)) == (22, set(env))
    assert "zqxjkvwz" not in project.model_dump_json()


def test_a_secret_in_a_migration_a_request_or_a_mistake_reaches_no_output(tmp_path):
    planter = Planter(12)
    (tmp_path / "schema.sql").write_text(ORDERS)
    (tmp_path / "q.sql").write_text("SELECT total FROM shop.orders")
    link = "'host=h password=§'"
    files = {
        "up.sql": f"""CREATE ROLE r PASSWORD '§'; {function("f", planter.expression())}
            SELECT CAST({link} AS int);
            ALTER TABLE shop.orders /* {link} */ RENAME total TO t""",
        "unparsed.sql": f"SELECT 1; SELECT {link} {link};",
        "using.sql": f"ALTER TABLE shop.orders ALTER total TYPE text USING total || {link}",
        "using.yaml": "operation: change_type\ntable: shop.orders\ncolumn: total\nto: text\n"
        f"using: total || {link}",
        "broken.sql": f"ALTER TABLE shop.orders RENAME total TO {link}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(planter.plant(text))
    runs = [
        (["up.sql", "--markdown", "--out", "out"], 1),
        (["up.sql", "--json"], 1),
        (["using.sql", "--out", "out/using"], 2),
        (["using.yaml", "--json"], 2),
        (["broken.sql"], 2),
        (["unparsed.sql"], 2),
        (["postgresql://u:§@h/d"], 2),
        (["up.sql", "--queries", "host=h password=§"], 2),
    ]
    said = []
    for arguments, status in runs:
        given = [*map(planter.plant, arguments), "--source", "schema.sql", "--queries", "q.sql"]
        done = cli(tmp_path, "check", *given)
        assert done.returncode == status, (arguments, done.stderr)
        said.append((" ".join(arguments), (done.stdout + done.stderr).encode()))
    assert leaks([*said, *everything_under(tmp_path / "out")]) == {}


def test_no_script_deploys_the_mask(tmp_path, database):
    url = "https://cdn.example/none.png?token=public1"
    schema = f"{ORDERS} ALTER TABLE shop.orders ADD url text DEFAULT '{url}';"
    proof = check(tmp_path, schema)
    assert proof.state == "verified", in_words(proof.reason)
    assert "public1" not in "".join(proof.artifacts.values())
    database.execute(schema)
    deploy(database, proof, "migration", "validate")
    adding = "INSERT INTO shop.orders_compat (total) VALUES (1) RETURNING url"
    assert database.execute(adding) == [(url,)]
    twin = request("rename_column", column="url", to="link", strategy="dual_write")
    assert rules(check_packet(tmp_path, schema, request=twin))["masked_secret"] == "blocked"
