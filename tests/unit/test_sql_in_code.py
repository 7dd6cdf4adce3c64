"""The statements that are found in a program's source."""

# ruff: noqa: E501  (each case is one line)

from pathlib import PurePath

import pytest

from rehearsal_pipeline.sql.queries.in_code import SourceFile
from rehearsal_pipeline.sql.queries.languages import language_of
from rehearsal_pipeline.sql.queries.placeholders import for_server

WHOLE = "SELECT id FROM t WHERE a = $1"
BOTH = "SELECT id FROM t WHERE a = $1 AND b = $2"


def read(suffix, text):
    return SourceFile(text, language_of(PurePath(f"file.{suffix}")))


def sent(suffix, text):
    return {" ".join(for_server(s.sql).split()) for s in read(suffix, text).statements}


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("py", 'cur.execute("SELECT id " "FROM t\\nWHERE a = %s", [a])'),
        ("py", 'T = "t"\ndef f(a):\n    run(f"SELECT id FROM {T} WHERE a = {a}")'),
        ("py", 'run("SELECT {} FROM {t} WHERE a = :a".format("id", t="t"))'),
        ("py", 'Q = "SELECT %s FROM t WHERE a = %%s"\nrun(Q % "id")'),
        ("py", 'run(" ".join(["SELECT id", "FROM t", "WHERE a = %(a)s"]))'),
        ("py", "run(text(dedent('''\n  SELECT id FROM t WHERE a = '{}'\n''').format(a)))"),
        ("py", 'class A:\n  T = "t"\n  def f(self): run(f"SELECT id FROM {self.T} WHERE a = ?")'),
        ("go", 'package a\nfunc f() { db.Query("SELECT " + c + ` FROM t WHERE a = $1`) }\nconst c = "id"'),
        ("go", 'package a\nfunc f(n int) { run(fmt.Sprintf("SELECT id FROM %s WHERE a = $%d", "t", n)) }'),
        ("go", 'package a\nfunc f() { var b strings.Builder\nb.WriteString("SELECT id FROM t")\nb.WriteString(" WHERE a = $1") }'),
        ("ts", "const rows = await sql<Row[]>`SELECT id FROM t WHERE a = ${a}`"),
        ("ts", "const w = sql`WHERE a = ${a}`\nprisma.$queryRaw`SELECT id FROM t ${w}`"),
        ("tsx", "const q = 'SELECT id FROM t ' + \"WHERE a = $1\"; const e = <b>x</b>"),
        ("js", "let n = 7; n += 1; run(`SELECT id FROM t WHERE a = $${n}`)"),
        ("js", "pool.query({text: ['SELECT id', 'FROM t WHERE a = $1'].join('\\n')})"),
        ("rs", 'fn f() { sqlx::query_as!(Row, r#"SELECT id FROM t "# + "WHERE a = $1", a); }'),
        ("rs", 'const T: &str = "t"; fn f() { run(&format!("SELECT {} FROM {T} \\\n WHERE a = $1", "id")); }'),
        ("rs", 'fn f() { let mut q = QueryBuilder::new("SELECT id FROM t"); q.push(" WHERE a = ").push_bind(a); }'),
        ("rb", 'T = "t"\nrun(<<~SQL.squish, a)\n  SELECT id FROM #{T}\n  WHERE a = ?\nSQL\n'),
        ("rb", "q = 'SELECT id FROM t'\nq << %q( WHERE a = $1)\n"),
        ("java", 'interface A { @SqlQuery("""\n SELECT id FROM t\n WHERE a = :a""") int f(); }'),
        ("java", 'class A { void f() { var b = new StringBuilder("SELECT id"); b.append(" FROM t").append(" WHERE a = ?"); } }'),
        ("java", 'class A { static final String T = "t"; void f() { run(String.format("SELECT id FROM %s WHERE a = ?", T)); } }'),
    ],
)  # fmt: skip
def test_a_statement_is_put_together_as_its_program_would(suffix, text):
    assert sent(suffix, text) == {WHOLE}
    assert sent(suffix, "\ufeff" + text.replace("\n", "\r\n")) == {WHOLE}


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("py", 'def f(b):\n q = "SELECT id FROM t WHERE a = %s"\n if b:\n  q += " AND b = %s"'),
        ("py", 'def f(b):\n w = ["a = %s"]\n if b:\n  w.append("b = %s")\n run("SELECT id FROM t WHERE " + " AND ".join(w))'),
        ("go", 'package a\nfunc f() { w := []string{"a = $1"}\nif b { w = append(w, "b = $2") }\nrun("SELECT id FROM t WHERE " + strings.Join(w, " AND ")) }'),
        ("js", "function f() { let q = 'SELECT id FROM t WHERE a = $1'; each(() => { q = q + ' AND b = $2' }) }"),
        ("rb", "def f\n q = 'SELECT id FROM t WHERE a = $1'\n q += ' AND b = $2' if b\nend"),
    ],
)  # fmt: skip
def test_a_piece_that_is_added_under_a_condition_is_in_the_statement(suffix, text):
    assert sent(suffix, text) == {BOTH}


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("py", 'def f(x):\n q = "SELECT id FROM t"\n if x:\n  q += " ORDER BY a"\n else:\n  q += " ORDER BY b"'),
        ("py", 'def f(x):\n o = "a"\n if x:\n  o = "b"\n run(f"SELECT id FROM t ORDER BY {o}")'),
        ("ts", "run(`SELECT id FROM t ORDER BY ${x ? 'a' : 'b'}`)"),
        ("go", 'package a\nfunc f() { var o string\nswitch x {\ncase 1: o = "a"\ndefault: o = "b" }\nrun("SELECT id FROM t ORDER BY " + o) }'),
        ("rs", 'fn f() { let o = if x { "a" } else { "b" }; run(format!("SELECT id FROM t ORDER BY {o}")); }'),
    ],
)  # fmt: skip
def test_each_branch_gives_a_statement(suffix, text):
    assert sent(suffix, text) == {f"SELECT id FROM t ORDER BY {column}" for column in "ab"}


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("py", 'o = "a"\ndef f(o):\n run("SELECT id FROM t ORDER BY " + o)'),
        ("py", 'def f(o):\n if not o:\n  o = "a"\n run("SELECT id FROM t ORDER BY " + o)'),
        ("py", 'def f(x):\n o = "a"\n for o in x:\n  run("SELECT id FROM t ORDER BY " + o)'),
        ("py", 'def f(x):\n o = "a"\n if x:\n  o = x.column\n run("SELECT id FROM t ORDER BY " + o)'),
        ("go", 'package a\nfunc f() { o := "a"\no, err := pick()\nrun("SELECT id FROM t ORDER BY " + o) }'),
        ("go", 'package a\nconst q = "SELECT id FROM t WHERE a AND %s"'),
        ("py", 'def f():\n c = ["id"]\n add_more(c)\n run("SELECT " + ", ".join(c) + " FROM t")'),
        ("js", "const c = ['id']; c.unshift('a'); run(`SELECT ${c.join(', ')} FROM t`)"),
        ("rs", 'fn f() { let mut q = QueryBuilder::new("SELECT id FROM t"); filter(&mut q); }'),
        ("js", 'const start = "SELECT id FROM t WHERE "'),
        ("js", "run(shared + ' SELECT id FROM t')"),
        ("js", "sql`SELECT id FROM t WHERE a AND ${condition}`"),
    ],
)  # fmt: skip
def test_what_the_file_does_not_show_is_left_open(suffix, text):
    assert any("${" in sql for sql in sent(suffix, text))
    assert all(statement.is_built for statement in read(suffix, text).statements)


def test_pgtyped_lists_and_rows_are_spelled_out():
    text = """
        const a = sql<A>`SELECT id FROM t WHERE a IN $$ids AND b = $b!`;
        const b = sql<B>`INSERT INTO t (a, b) VALUES $$rows(a, b)`;
    """
    assert sent("ts", text) == {
        "SELECT id FROM t WHERE a IN ($1) AND b = $2",
        "INSERT INTO t (a, b) VALUES ($1, $2)",
    }


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("py", 'def f():\n  """SELECT id FROM t"""\n  # SELECT id FROM t\n  say("Select a plan from the list")'),
        ("go", 'package a\nvar e = errors.New("delete from the cache has failed: try again")'),
        ("rs", 'fn f() { span!("SELECT ... FROM t"); }\n#[cfg(test)]\nmod tests { fn g() { run("SELECT id FROM t"); } }'),
    ],
)  # fmt: skip
def test_prose_comments_and_unit_tests_hold_no_statement(suffix, text):
    assert sent(suffix, text) == set()


def test_a_statement_has_its_name_and_its_line():
    text = 'é = 1\nALL = """\n  SELECT id FROM t\n"""\n\ndef large():\n    run("SELECT a FROM t")\n'
    found = [(s.name, s.lines[0], s.is_built) for s in read("py", text).statements]
    assert found == [("ALL", 3, False), ("large", 7, False)]


@pytest.mark.parametrize(
    ("suffix", "text", "by_position"),
    [
        ("go", "package a\nconst q = `{}`\nfunc f() { db.QueryRow(q).Scan(&a, &b) }", True),
        ("py", 'def f():\n cur.execute("{}")\n a, b = cur.fetchone()', True),
        ("py", 'def f():\n cur.execute("{}")\n return cur.fetchone()["a"]', False),
        ("java", 'class A { void f() { run("{}").getString(2); } }', True),
        ("java", 'class A { void f() { run("{}").getString("a"); } }', False),
        ("js", 'pool.query("{}")', False),
    ],
)
def test_a_client_that_reads_by_position_is_noticed(suffix, text, by_position):
    [statement] = read(suffix, text.replace("{}", "SELECT * FROM t")).statements
    assert statement.reads_by_position is by_position


def test_source_that_is_broken_or_deep_keeps_its_strings_to_be_searched():
    deep = "q = " + "(" * 3000 + '"SELECT a FROM t"' + ")" * 3000
    for text in (deep, 'def f(:\n  run("SELECT a FROM t\n'):
        file = read("py", text)
        assert file.statements or "FROM t" in file.remainder.code
