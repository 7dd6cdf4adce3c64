"""Each driver's spelling of a URL names the same database, with no less protection."""

import pytest
from psycopg.conninfo import conninfo_to_dict

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.postgres.urls import is_dsn, read_dsn

AT = "://me:hunter2@db.invalid:5432/shop"
SHOP = {"user": "me", "password": "hunter2", "host": "db.invalid", "port": "5432", "dbname": "shop"}
JDBC = "jdbc:postgresql://db.invalid/shop?user=me&password=hunter2"


@pytest.mark.parametrize(
    "url",
    [
        *(f"postgresql+{driver}{AT}" for driver in ("psycopg", "psycopg2", "asyncpg", "pg8000")),
        *(scheme + AT for scheme in ("postgres", "postgis", "pgsql", "timescalegis", "ecto")),
        f"postgresql+asyncpg{AT}?prepared_statement_cache_size=0&async_fallback=True",
        f"postgresql{AT}?connection_limit=1&pool_timeout=0&socket_timeout=5&pgbouncer=true",
        f"postgres{AT}?pool=5&encoding=unicode&reaping_frequency=2&prepared_statements=false",
        f"postgres{AT}?variables[statement_timeout]=5&supa=base-pooler.x&x-migrations-table=m",
        "postgres://db.invalid:5432?username=me&password=hunter2&database=shop",
        JDBC,
        f"{JDBC}&ssl=false&prepareThreshold=0&reWriteBatchedInserts=true&socketTimeout=9",
        f"{JDBC}&tcpKeepAlive=true&stringtype=unspecified&loadBalanceHosts=true&readOnly=true",
        f"{JDBC}&targetServerType=any&gssEncMode=allow&hostRecheckSeconds=1&loginTimeout=1",
        f" postgresql{AT}\n",
    ],
)
def test_what_only_another_driver_needs_is_dropped(url):
    assert is_dsn(url)
    connection = read_dsn(url)
    assert (connection.options, connection.settings) == (SHOP, {})
    assert "hunter2" not in repr(connection)


@pytest.mark.parametrize(
    "dsn",
    [
        "host=/run dbname=shop sslmode=verify-ca",
        "postgresql://me:a%40b?c+d@[::1]:1,b.invalid:2/shop?options=-c%20x.y%3D1",
        "postgresql:///shop?host=%2Frun&password=a+b&sslcert=c.crt&sslkey=c.key",
        "postgresql://a.invalid/shop?host=b.invalid&host=c.invalid&sslcert=c.crt&ssl=true",
        "postgresql://%2Frun%2Fpg/shop?target_session_attrs=any&load_balance_hosts=random",
    ],
)
def test_what_libpq_reads_keeps_its_meaning(dsn):
    assert read_dsn(dsn).options == conninfo_to_dict(dsn)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        (f"{JDBC}&ssl=true", {"sslmode": "verify-full"}),
        (f"{JDBC}&ssl", {"sslmode": "verify-full"}),
        (f"{JDBC}&ssl=true&sslmode=VERIFY-CA", {"sslmode": "verify-ca"}),
        (
            f"{JDBC}&ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
            {"sslmode": "require"},
        ),
        (
            f"{JDBC}&sslmode=require&sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory",
            {"sslmode": "verify-full", "sslrootcert": "system"},
        ),
        (
            f"{JDBC}&channelBinding=require&gssEncMode=require&ApplicationName=my+app",
            {"channel_binding": "require", "gssencmode": "require", "application_name": "my app"},
        ),
        (f"{JDBC}&targetServerType=secondary", {"target_session_attrs": "standby"}),
        (f"postgresql+asyncpg{AT}?ssl=verify-ca", {"sslmode": "verify-ca"}),
        (f"postgresql+asyncpg{AT}?ssl=require&sslmode=prefer", {"sslmode": "require"}),
        (f"postgres{AT}?sslmode=no-verify", {"sslmode": "require"}),
        (f"postgres{AT}?sslaccept=strict", {"sslmode": "verify-full", "sslrootcert": "system"}),
        (
            f"postgres{AT}?sslmode=require&sslaccept=strict&sslcert=ca.pem",
            {"sslmode": "verify-full", "sslrootcert": "ca.pem"},
        ),
        (f"postgres{AT}?sslmode=require&sslaccept=accept_invalid_certs", {"sslmode": "require"}),
        (
            f"postgres{AT}?options=-c+search_path=a+-c+x.y=1",
            {"options": "-c search_path=a -c x.y=1"},
        ),
        (f"postgresql+psycopg{AT}?host=a:1&host=b:2", {"host": "a,b", "port": "1,2"}),
        (f"postgresql+pg8000{AT}?unix_sock=/run/.s.PGSQL.7", {"host": "/run", "port": "7"}),
    ],
)
def test_a_parameter_becomes_libpqs(url, options):
    assert read_dsn(url).options == SHOP | options


@pytest.mark.parametrize(
    ("parameter", "path"),
    [
        ("schema=My%22App", '"My""App"'),
        ("currentSchema=app,public", "app,public"),
        ("schema_search_path=app%2Cpublic", "app,public"),
        ("search_path=app", "app"),
    ],
)
def test_a_schema_is_the_search_path(parameter, path):
    connection = read_dsn(f"postgres{AT}?{parameter}")
    assert (connection.options, connection.settings) == (SHOP, {"search_path": path})


@pytest.mark.parametrize(
    ("url", "said"),
    [
        (f"postgres{AT}?pool=1&sslmod=require", "Parameter 2 "),
        (f"postgres{AT}?sslidentity=client.p12", "Parameter 1 "),
        (f"postgres{AT}?tls=true", "Parameter 1 "),
        (f"postgres{AT}?databse=other", "Parameter 1 "),
        (f"{JDBC}&socketFactory=com.google.cloud.sql.postgres.SocketFactory", "Parameter 3 "),
        (f"{JDBC}&ssl=true&sslfactory=com.example.Pinned", "Parameter 4 "),
        (f"postgres{AT}?sslmode=hunter2", "must be one of"),
        (f"mysql{AT}", "another database"),
        ("prisma+postgres://proxy.invalid/?api_key=hunter2", "Prisma Accelerate"),
        ("jdbc:postgresql:///shop?password=hunter2", "name the host"),
        ("postgres://me:12/ab?hunter2=x@db.invalid/shop", "percent-encode"),
        ("postgres://me:12/ab?hunter2@db.invalid/shop", "percent-encode"),
        ("postgis://me:a@hunter2@db.invalid/shop", "percent-encode"),
        ("postgres://me:hunter2%ff@db.invalid/shop", "percent-encode"),
    ],
)
def test_what_could_reach_another_server_or_weaken_tls_is_refused(url, said):
    with pytest.raises(InvalidInput, match=said) as raised:
        read_dsn(url)
    assert "hunter2" not in str(raised.value)
