"""Take the passwords out of connection strings that SQL holds, as dblink calls do."""

import re

MASK = "REDACTED_BY_REHEARSAL"
_STRING_CONTENT = re.compile(r"[^'\n]*\bpassword=[^'\n]*")
_PASSWORD = re.compile(r"(?<=\bpassword=)[^\s'%]\S*")
_CONNECTION_WORD = re.compile(r"\b(host|hostaddr|dbname)=")
_IN_URL = re.compile(r"(://[^\s:/@']+:)[^\s@'/]+(?=@)")


def without_secrets(sql: str) -> str:
    def masked(content: re.Match[str]) -> str:
        return (
            _PASSWORD.sub(MASK, content[0]) if _CONNECTION_WORD.search(content[0]) else content[0]
        )

    if "password=" in sql:
        sql = _STRING_CONTENT.sub(masked, sql)
    return _IN_URL.sub(rf"\g<1>{MASK}", sql)
