"""`rehearsal mcp`, through the official client."""

import json
import os
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters
from support.project import cli

TABLE = "CREATE TABLE orders (id int PRIMARY KEY, total int, note text);"


def converse(folder, talk):
    """`talk` gets a function that calls a tool, and gives its answer or its error's text."""

    async def session():
        arguments = ["-m", "rehearsal_pipeline", "mcp"]
        server = StdioServerParameters(
            command=sys.executable, args=arguments, cwd=folder, env=dict(os.environ)
        )
        async with Client(server) as client:

            async def call(tool, **given):
                result = await client.call_tool(tool, given)
                return result.content[0].text if result.is_error else result.structured_content

            call.client = client
            await talk(call)

    anyio.run(session)


@pytest.fixture
def migrations(tmp_path):
    """A project with no database, whose tool runs each file in one transaction."""
    files = {
        "db/1_orders.up.sql": TABLE,
        "db/2_index.up.sql": "SET lock_timeout = '1s'; CREATE INDEX ON orders (note);",
        "app.sql": "SELECT total FROM orders",
        "rehearsal.toml": 'migrations = "db"\ntool = "golang-migrate"\nqueries = ["app.sql"]',
    }
    for name, text in files.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    return tmp_path / "project"


def test_an_unsafe_migration_gets_a_safe_form_which_is_verified(migrations):
    async def talk(call):
        unsafe = await call("check", sql="ALTER TABLE orders ADD n int; CREATE INDEX ON orders (n)")
        assert unsafe["verdict"] == "review_required"
        assert [finding["rule"] for finding in unsafe["findings"]] == ["stalls_reads"]
        safe = await call("check", sql=unsafe["safe_sql"], down=unsafe["undo_sql"])
        assert (safe["verdict"], safe["down"]) == ("verified", "restores")

    converse(migrations, talk)


def test_a_path_gives_the_json_of_the_command_and_stays_in_the_project(migrations, tmp_path):
    (tmp_path / "outside.sql").write_text("SELECT 1")
    (migrations / "link.sql").symlink_to(tmp_path / "outside.sql")

    async def talk(call):
        for path in ("db/2_index.up.sql", "db"):
            printed = cli(migrations, "check", path, "--json").stdout
            assert await call("check", path=path) == json.loads(printed)
        for path in ("../outside.sql", "link.sql", str(tmp_path / "outside.sql")):
            assert "outside the project" in await call("check", path=path)
        assert "no file that ends in" in await call("check", path="rehearsal.toml")
        assert "not both" in await call("check")
        assert "syntax error" in await call("check", sql="app.sql")

    converse(migrations, talk)


def test_the_other_tools_only_read(planned):
    before = planned.stored.entries

    async def talk(call):
        tools = (await call.client.list_tools()).tools
        assert {tool.name for tool in tools} == {"check", "list_changes", "show_change", "who_uses"}
        assert all(tool.annotations.read_only_hint for tool in tools)
        [row] = (await call("list_changes"))["changes"]
        assert (row["change"], row["state"]) == (planned.change, "awaiting_approval")
        assert (await call("list_changes", state="blocked"))["total"] == 0
        shown = await call("show_change", change="orders")
        assert shown["packet_digest"] == planned.proof.packet.digest
        assert "There is no change" in await call("show_change", change="none")
        of_column = await call("who_uses", table="shop.orders", column="total")
        of_table = await call("who_uses", table="SHOP.Orders")
        column, table = ({user["id"] for user in each["users"]} for each in (of_column, of_table))
        assert {"query:order_history", "view:reporting.customer_spend"} <= column
        assert ("query:ship_order" in column, "query:ship_order" in table) == (False, True)
        assert "query:cart_total" not in table
        assert "totl" in await call("who_uses", table="shop.orders", column="totl")

    converse(planned.root, talk)
    assert planned.stored.entries == before


def test_the_skill_is_printed(tmp_path):
    assert cli(tmp_path, "mcp", "--skill").stdout.startswith("---\nname: rehearsal\n")


def answers_to(folder, *calls):
    answers = []

    async def talk(call):
        for tool, given in calls:
            answers.append(await call(tool, **given))

    converse(folder, talk)
    return answers


def test_the_text_of_a_saved_migration_is_not_run_after_itself(migrations):
    sql = "CREATE INDEX IF NOT EXISTS i ON orders (total);"
    (migrations / "db/3_total.up.sql").write_text(f"-- For the report.\n{sql}")
    [answer] = answers_to(migrations, ("check", {"sql": sql.lower().rstrip(";")}))
    assert "the text of" in answer
    assert "3_total.up.sql" in answer


def test_a_safe_form_that_is_saved_as_a_migration_is_sent_as_its_tool_would(migrations):
    (migrations / "db/2_index.up.sql").unlink()
    (migrations / "schema.sql").write_text(TABLE)
    with (migrations / "rehearsal.toml").open("a") as settings:
        settings.write('\nsource = ["schema.sql"]')
    sql = "ALTER TABLE orders ADD n int; CREATE INDEX ON orders (n)"
    [unsafe] = answers_to(migrations, ("check", {"sql": sql}))
    assert unsafe["ran_after"] is None
    (migrations / "db/2_n.up.sql").write_text(unsafe["safe_sql"])
    [saved] = answers_to(migrations, ("check", {"path": "db/2_n.up.sql"}))
    assert (saved["verdict"], saved["tool"]) == ("blocked", "golang-migrate")


def test_a_draft_is_sent_by_the_detected_tool_after_what_the_source_lacks(tmp_path):
    history = """CREATE TABLE flyway_schema_history (installed_rank int, version text,
          description text, type text, script text, checksum int, success bool);
        INSERT INTO flyway_schema_history VALUES (1, '1', 'orders', 'SQL', '', 0, true);"""
    files = {
        "db/V1__orders.sql": TABLE,
        "db/V2__n.sql": "ALTER TABLE orders ADD n int;",
        "dump.sql": TABLE + history,
        "app.sql": "SELECT total FROM orders",
        "rehearsal.toml": 'migrations = "db"\nqueries = ["app.sql"]\nsource = ["dump.sql"]',
    }
    (tmp_path / "db").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    index = "CREATE INDEX CONCURRENTLY i ON orders (n);"
    mixed, alone = answers_to(
        tmp_path,
        ("check", {"sql": f"ALTER TABLE orders ADD m int; {index}"}),
        ("check", {"sql": index}),
    )
    assert (mixed["verdict"], mixed["tool"]) == ("blocked", "Flyway")
    assert (alone["verdict"], alone["ran_after"]) == ("verified", "V2__n")


def test_the_users_of_what_cannot_be_dropped_as_a_table_s_column_are_found(tmp_path):
    (tmp_path / "schema.sql").write_text("""
        CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a_id int REFERENCES a);
        CREATE TABLE events (at date) PARTITION BY RANGE (at);
        CREATE VIEW v AS SELECT a_id FROM b""")
    (tmp_path / "events.sql").write_text("SELECT at FROM events")
    (tmp_path / "view.sql").write_text("SELECT a_id FROM v")
    (tmp_path / "rehearsal.toml").write_text(
        'source = ["schema.sql"]\nqueries = ["events.sql", "view.sql"]'
    )
    asked = [{"table": "a"}, {"table": "events", "column": "at"}, {"table": "v", "column": "a_id"}]
    answers = answers_to(tmp_path, *(("who_uses", given) for given in asked))
    assert [(each["of"], [user["id"] for user in each["users"]]) for each in answers] == [
        ("table", ["constraint:public.b.b_a_id_fkey"]),
        ("table", ["query:events"]),
        ("table", ["query:view"]),
    ]
