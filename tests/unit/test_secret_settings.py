"""Secrets that a migration puts into a setting, or hashes."""

import pytest

from rehearsal_pipeline.sql.redaction.secrets import MASK, without_secrets


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER DATABASE shop SET app.jwt_secret TO 'hunter2'",
        "ALTER DATABASE shop SET \"app.settings.jwt_secret\" = 'hunter2'",
        "ALTER ROLE api IN DATABASE shop SET pgrst.jwt_secret = 'hunter2'",
        "SET LOCAL app.api_key TO 'hunter2'",
        "INSERT INTO users VALUES (crypt('hunter2', extensions.gen_salt('bf')))",
    ],
)
def test_it_is_masked(sql):
    assert without_secrets(sql) == sql.replace("hunter2", MASK)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE users SET password = 'unset'",
        "UPDATE users u SET a = 1 WHERE u.token = 'expired'",
        "ALTER DATABASE shop SET app.token_name TO 'session'",
    ],
)
def test_other_values_keep_their_meaning(sql):
    assert without_secrets(sql) == sql
