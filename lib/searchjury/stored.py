"""Parquet files as a kernel's input, which Spark's tasks read without the JVM.

Decoding long lists of ids into the JVM's rows, and those into Arrow, costs more than most kernels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from searchjury.frames import Kernel, apply

# Each task unpacks what its kernel was sent, so it is given much to read.
_TASK_BYTES = 128 << 20
_BATCH_ROWS = 5000


@dataclass(frozen=True)
class Stored:
    """Some columns of files that the executors can reach."""

    spark: Any
    filesystem: fs.FileSystem
    sizes: Mapping[str, int]
    """Each file's bytes, by its path."""
    columns: list[str]
    most_tasks: int
    prepare: Kernel = pa.table
    """What is done to each batch before a kernel sees it."""

    def apply(self, kernel: Kernel, schema: pa.Schema) -> Any:
        """Return what `frames.apply` does for a Spark frame of these rows."""
        total = sum(self.sizes.values())
        tasks = min(self.most_tasks, 2 * (1 + total // (2 * _TASK_BYTES)))
        shares = {path: max(1, round(tasks * size / total)) for path, size in self.sizes.items()}
        pieces = [
            (path, slice(n, None, step)) for path, step in shares.items() for n in range(step)
        ]
        filesystem, columns, prepare = self.filesystem, self.columns, self.prepare

        def batches(task: int) -> Iterator[pa.RecordBatch]:
            for path, share in pieces[task::tasks]:
                with pq.ParquetFile(path, filesystem=filesystem) as file:
                    if groups := range(file.num_row_groups)[share]:
                        yield from file.iter_batches(_BATCH_ROWS, groups, columns)

        def work(numbers: pa.Table) -> pa.Table:
            rows = (
                prepare(pa.table(b)) for task in numbers["id"].to_pylist() for b in batches(task)
            )
            return pa.concat_tables(
                [schema.empty_table(), *(apply(kernel, r, schema) for r in rows)]
            )

        return apply(work, self.spark.range(tasks, numPartitions=tasks), schema)
