import os

import pytest
from support.loopback_http import isolate
from support.loopback_snowflake import (
    LoopbackSnowflake,
    running_fakesnow,
    serving,
    write_connection,
)


@pytest.fixture(scope="session")
def _fakesnow():
    with running_fakesnow() as port:
        LoopbackSnowflake(port).run(
            "CREATE DATABASE sales",
            "CREATE SCHEMA sales.shop",
            "CREATE TABLE sales.shop.orders (id VARCHAR(9), total NUMBER(38, 2))",
            "INSERT INTO sales.shop.orders VALUES ('1',5), ('2',7.25), ('x',4321.5), ('4',NULL)",
        )
        yield port


@pytest.fixture
def snowflake(_fakesnow, monkeypatch, tmp_path):
    """With no login or proxy of whoever runs the tests. They share SALES.SHOP.ORDERS."""
    isolate(monkeypatch, tmp_path)
    for name in [name for name in os.environ if name.startswith("SNOWFLAKE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SNOWFLAKE_HOME", str(tmp_path / "snowflake"))
    # So that no test can call a metadata address, even if Rehearsal stopped setting this.
    monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    with serving(_fakesnow) as server:
        write_connection(tmp_path / "snowflake", server.port)
        yield server
