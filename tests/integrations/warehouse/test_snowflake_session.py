"""The guards around a count on Snowflake, through the real connector."""

import logging
import os
import subprocess
import sys
import time
import traceback

import pytest
from support.loopback_snowflake import (
    LOGIN,
    PASSWORD,
    QUERY,
    refusal,
    settings_table,
    write_connection,
)

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.warehouse.counting import Question, count_column
from rehearsal_pipeline.warehouse.identity import WrongIdentity
from rehearsal_pipeline.warehouse.session import login_options
from rehearsal_pipeline.warehouse.settings import SnowflakeSettings
from rehearsal_pipeline.workspace.settings import load_settings

TOTAL = Question("sales", "shop", "orders", "total")


def count(**changes):
    return count_column(SnowflakeSettings(**settings_table(**changes)), TOTAL)


def failure(**changes):
    """All that a traceback of the failure would show."""
    with pytest.raises(EnvironmentFailure) as raised:
        count(**changes)
    return "".join(traceback.format_exception(raised.value))


def test_the_identity_is_asked_first_and_only_selects_follow(snowflake):
    assert count(warehouse="small").rows == 4
    who, columns, counts = snowflake.statements
    assert "CURRENT_ROLE()" in who and "INFORMATION_SCHEMA" in columns
    assert counts == 'SELECT COUNT(*), COUNT(*) - COUNT("TOTAL") FROM "SALES"."SHOP"."ORDERS"'
    assert "roleName=counter" in snowflake.logins[0]["url"]
    assert "warehouse=small" in snowflake.logins[0]["url"]


def test_the_connector_sends_no_telemetry(snowflake):
    count()
    assert snowflake.paths == [LOGIN, QUERY, QUERY, QUERY, "/session"]


def test_platform_detection_is_off_before_the_connector_starts(monkeypatch):
    variable, seen = "SNOWFLAKE_DISABLE_PLATFORM_DETECTION", []

    def connect(**_):
        seen.append(os.environ[variable])
        raise ConnectionError

    monkeypatch.setenv(variable, "false")
    monkeypatch.setattr("snowflake.connector.connect", connect)
    failure()
    assert seen == ["true"]


@pytest.mark.parametrize(
    ("function", "value", "says"),
    [
        ("CURRENT_ORGANIZATION_NAME", "OTHER", "account is OTHER-MAIN_EU, not acme-main_eu"),
        ("CURRENT_ACCOUNT_NAME", "MAIN_US", "account is ACME-MAIN_US"),
        ("CURRENT_USER", "ANA", "user is ANA, not rehearsal"),
        ("CURRENT_ROLE", "ACCOUNTADMIN", "role is ACCOUNTADMIN, not counter"),
        ("CURRENT_ROLE", "Counter", "role is Counter"),
        ("CURRENT_ROLE", None, "role is None"),
    ],
)
def test_another_identity_reads_nothing_and_logs_out(snowflake, function, value, says):
    snowflake.identity[function] = value
    with pytest.raises(WrongIdentity, match=says):
        count()
    assert snowflake.paths == [LOGIN, QUERY, "/session"]


def test_an_account_may_be_written_as_in_its_url(snowflake):
    assert count(account="ACME-main-eu").rows == 4


def test_secondary_roles_are_turned_off_before_anything_is_read(snowflake):
    snowflake.identity["CURRENT_SECONDARY_ROLES"] = '{"roles":"SYSADMIN","value":"ALL"}'
    assert count().rows == 4
    assert snowflake.statements[1] == "USE SECONDARY ROLES NONE"


@pytest.mark.parametrize(
    "roles", ['{"roles":"SYSADMIN","value":""}', '{"roles":"","value":"ALL"}', "[]", None]
)
def test_secondary_roles_that_may_still_be_on_read_nothing(snowflake, roles):
    snowflake.identity["CURRENT_SECONDARY_ROLES"] = roles
    snowflake.keeps_secondary_roles = True
    with pytest.raises(WrongIdentity, match="secondary roles could not be turned off"):
        count()
    assert not any("FROM" in sql for sql in snowflake.statements)


def test_a_table_that_is_not_listed_causes_no_login(snowflake):
    counts = count(tables=["finance.shop.orders", "sales.shop.order"])
    assert (counts.rows, counts.not_counted.code) == (None, "snowflake_not_listed")
    assert snowflake.paths == []


def test_a_table_that_is_not_granted_is_not_counted(snowflake):
    snowflake.refusals["COUNT(*)"] = refusal("002003", "does not exist or not authorized", "42S02")
    counts = count()
    assert (counts.rows, counts.not_counted.code) == (None, "snowflake_hidden")


def test_a_missing_warehouse_names_its_setting(snowflake):
    snowflake.refusals["FROM"] = refusal("000606", "No active warehouse selected", "57P03")
    assert "Set snowflake.warehouse" in failure()


def test_a_value_in_an_error_reaches_no_message_and_no_log(snowflake, caplog, capfd):
    value = "4111-1111"
    snowflake.refusals["COUNT(*)"] = refusal("100038", f"Numeric value '{value}' is bad", "22018")
    with caplog.at_level(logging.DEBUG):
        shown = failure()
    assert "error 100038, SQLSTATE 22018" in shown
    assert value not in shown + caplog.text + "".join(capfd.readouterr())
    assert {record.name.split(".")[0] for record in caplog.records} == {"rehearsal_pipeline"}


@pytest.mark.parametrize("password", ["wrong-secret", 'wrong-secret" and no TOML'])
def test_a_password_reaches_no_message_and_no_log(snowflake, tmp_path, caplog, capfd, password):
    write_connection(tmp_path / "snowflake", snowflake.port, password)
    with caplog.at_level(logging.DEBUG):
        shown = failure()
    assert "Cannot log in to Snowflake as rehearsal on acme-main_eu" in shown
    assert "wrong-secret" not in shown + caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("variable", "sent_as"), [("SNOWFLAKE_PASSWORD", "PASSWORD"), ("SNOWFLAKE_TOKEN", "TOKEN")]
)
def test_a_secret_may_come_from_the_environment(
    snowflake, tmp_path, monkeypatch, variable, sent_as
):
    write_connection(tmp_path / "snowflake", snowflake.port, password=None)
    monkeypatch.setenv(variable, PASSWORD)
    assert count().rows == 4
    assert snowflake.logins[0][sent_as] == PASSWORD


def test_an_encrypted_key_may_come_from_the_environment(snowflake, tmp_path, monkeypatch):
    write_connection(tmp_path / "snowflake", snowflake.port, password=None)
    key = tmp_path / "key.p8"
    command = ["openssl", "genpkey", "-algorithm", "RSA", "-aes256", "-pass", "pass:sesame"]
    subprocess.run([*command, "-out", key], check=True, capture_output=True)
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY_FILE", str(key))
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE", "sesame")
    assert count().rows == 4
    assert snowflake.logins[0]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"


def test_without_a_connection_the_settings_say_where_to_log_in(snowflake, monkeypatch):
    settings = SnowflakeSettings(**settings_table() | {"connection": None})
    with pytest.raises(EnvironmentFailure, match="nothing to log in to Snowflake with"):
        login_options(settings)
    monkeypatch.setenv("SNOWFLAKE_PASSWORD", PASSWORD)
    expected = {"account": "acme-main_eu", "user": "rehearsal", "password": PASSWORD}
    assert login_options(settings) == expected


@pytest.mark.parametrize(
    ("silent_on", "setting"), [(LOGIN, "login_timeout"), ("COUNT(*)", "statement_timeout")]
)
def test_a_server_that_goes_silent_is_given_up_on(snowflake, monkeypatch, silent_on, setting):
    monkeypatch.setattr("rehearsal_pipeline.warehouse.session.GRACE_SECONDS", 1)
    snowflake.silent_on, started = silent_on, time.monotonic()
    assert f"has 1 s, by snowflake.{setting}" in failure(**{setting: 1})
    assert time.monotonic() - started < 15


def test_a_logout_that_is_not_answered_keeps_the_counts(snowflake, monkeypatch):
    monkeypatch.setattr("rehearsal_pipeline.warehouse.session.LOGOUT_SECONDS", 1)
    snowflake.silent_on, started = "delete=true", time.monotonic()
    assert count().rows == 4
    assert 1 <= time.monotonic() - started < 15


def test_the_server_is_told_when_to_cancel_a_statement(snowflake):
    count(statement_timeout=7)
    sent = snowflake.logins[0]["SESSION_PARAMETERS"]
    assert int(sent["STATEMENT_TIMEOUT_IN_SECONDS"]) == 7
    assert int(sent["STATEMENT_QUEUED_TIMEOUT_IN_SECONDS"]) == 7


def test_a_missing_connector_names_the_extra(snowflake, monkeypatch):
    monkeypatch.setitem(sys.modules, "snowflake.connector", None)
    assert "pip install '.[snowflake]'" in failure()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("password", '"hunter2"'),
        ("host", '"127.0.0.1"'),
        ("account", '"xy12345"'),
        ("account", '"acme-main.invalid/"'),
        ("tables", "[]"),
        ("tables", '["shop.orders"]'),
        ("login_timeout", "0"),
        ("statement_timeout", "0"),
    ],
)
def test_settings_that_would_loosen_a_guard_are_refused(tmp_path, key, value):
    table = {"account": '"a-b"', "user": '"u"', "role": '"r"', "tables": '["a.b.c"]', key: value}
    file = tmp_path / "rehearsal.toml"
    file.write_text("[snowflake]\n" + "".join(f"{k} = {v}\n" for k, v in table.items()))
    with pytest.raises(InvalidInput, match=f"snowflake.{key} is invalid") as raised:
        load_settings(file)
    assert "hunter2" not in str(raised.value)
