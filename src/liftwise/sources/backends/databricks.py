"""Databricks SQL: Spark's dialect, over its own DB-API driver."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.spark import Spark
from liftwise.sources.parts import Column


class Databricks(Engine):
    profile = replace(
        Spark.profile,
        name="databricks",
        title="Databricks",
        templates={name: text for name, text in Spark.profile.templates.items() if name != "refuse"},
    )

    def _connect(self, address: Address) -> Any:
        example = "databricks://host?http_path=/sql/1.0/warehouses/id"
        given = address.arguments(example, "DATABRICKS_TOKEN", path="", options="http_path catalog schema")
        return import_module("databricks.sql").connect(
            server_hostname=given["host"],
            access_token=given.get("password"),
            **{name: given.get(name) for name in ("http_path", "catalog", "schema")},
        )

    def _describe(self, query: str) -> list[Column]:
        # The driver's own description gives one name to times with a zone and without.
        return [
            Column(row[0], row[0], self.profile.type_name(row[1]))
            for row in self._rows(f"DESCRIBE {query}")[1]
        ]


engine = Databricks
