"""A local Spark session as one would set it up for SQL, which the peers on Spark need."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from pyspark.sql import SparkSession

from searchjury_jobs.settings import Settings
from searchjury_jobs.spark.session import spark_session

_PARTITION_BYTES = 128 << 20


def tuned_session(text_bytes: int, log: Path) -> AbstractContextManager[SparkSession]:
    """Return the nightly's session, with the optimising compiler and shuffles for rows."""
    cores = os.cpu_count() or 1
    conf = {
        "spark.sql.shuffle.partitions": cores * (1 + text_bytes // (cores * _PARTITION_BYTES)),
        "spark.shuffle.compress": True,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=4",
    }
    return spark_session(Settings(spark={"conf": conf}), log)
