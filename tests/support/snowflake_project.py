"""A project whose catalog has SALES.SHOP.ORDERS on Snowflake."""

import json

from support.loopback_snowflake import settings_table
from support.project import upsert


def write_catalog(folder):
    name, platform = "sales.shop.orders", "snowflake"
    fields = [
        {
            "fieldPath": column,
            "nativeDataType": native,
            "type": {"type": {f"com.linkedin.schema.{kind}Type": {}}},
        }
        for column, native, kind in [
            ("id", "VARCHAR(9)", "String"),
            ("total", "NUMBER(38,2)", "Number"),
        ]
    ]
    schema = {
        "schemaName": name,
        "platform": f"urn:li:dataPlatform:{platform}",
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": fields,
    }
    urn = f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"
    (folder / "catalog.json").write_text(json.dumps([upsert(urn, "schemaMetadata", schema)]))


def write_project(folder):
    write_catalog(folder)
    table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings_table().items())
    (folder / "rehearsal.toml").write_text(f'catalog = "catalog.json"\n[snowflake]\n{table}')
