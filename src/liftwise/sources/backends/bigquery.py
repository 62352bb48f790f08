"""BigQuery."""

from importlib import import_module
from typing import Any
from uuid import uuid4

from liftwise.sources.backends import rewrites
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import library


class BigQuery(Engine):
    profile = Profile(
        name="bigquery",
        title="BigQuery",
        templates={
            "wall_micros": "UNIX_MICROS(TIMESTAMP(CAST($x AS DATETIME), 'UTC'))",
            "utc_micros": "UNIX_MICROS($x)",
            "iso_wall": "UNIX_MICROS(TIMESTAMP(SAFE_CAST(RTRIM($x, 'Z') AS DATETIME), 'UTC'))",
            "iso_utc": "UNIX_MICROS(SAFE_CAST($x AS TIMESTAMP))",
            "zone_offset": "(UNIX_MICROS(TIMESTAMP(DATETIME(TIMESTAMP_MICROS($x), $y), 'UTC')) - $x)",
            "at_utc": "CAST(CONCAT($x, '+00:00') AS TIMESTAMP)",
            "at_wall": "CAST($x AS DATETIME)",
            "date_of": "DATE_FROM_UNIX_DATE($x)",
            "as_stored": "COLLATE($x, '')",
            "is_number": "(NOT IS_NAN($x))",
            "text_number": "SAFE_CAST(TRIM($x) AS FLOAT64)",
            "jsonextractscalar": "JSON_EXTRACT_SCALAR($x, $y)",
            "unpadded": "LTRIM($x, '0')",
        },
        rewrites=rewrites.PLAIN,
        types={"INT64": "bigint", "FLOAT(64)?": "double", "BIGNUMERIC": "numeric", "BOOL": "boolean"}
        | {"TIMESTAMP": "timestamptz", "DATETIME": "timestamp", "RECORD": "struct"},
    )

    def _connect(self, address: Address) -> Any:
        """With Google's application default credentials."""
        given = address.arguments("bigquery://project/dataset", "", path="dataset", options="location")
        bigquery = import_module("google.cloud.bigquery")
        dataset = f"{given['host']}.{given['dataset']}" if "dataset" in given else None
        defaults = bigquery.QueryJobConfig(default_dataset=dataset)
        client = bigquery.Client(
            given["host"], location=given.get("location"), default_query_job_config=defaults
        )
        return import_module("google.cloud.bigquery.dbapi").connect(client)

    def _send(self, query: str) -> None:
        self._job = f"liftwise_{uuid4().hex}"
        if "google" in library(self._db):  # whose driver takes %% for %
            self._cursor.execute(query.replace("%", "%%"), job_id=self._job)
        else:
            self._cursor.execute(query)

    def _cancel(self) -> None:
        # From the list, since asking for a job by its id needs its location.
        for job in self._db._client.list_jobs(max_results=100):
            if job.job_id == self._job:
                job.cancel()


engine = BigQuery
