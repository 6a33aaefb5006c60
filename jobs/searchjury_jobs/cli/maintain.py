"""`searchjury maintain`."""

from datetime import datetime
from zoneinfo import ZoneInfo

import click

from searchjury_jobs.cli.options import warehouse_options
from searchjury_jobs.settings import Settings
from searchjury_jobs.store.lock import locked
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.upkeep.maintain import maintain


@click.command()
@warehouse_options
def command(warehouse: Warehouse, settings: Settings) -> None:
    """Apply retention, compact small files and delete old ones.

    Nothing expires unless retention.log_days or retention.result_days is set.
    """
    today = datetime.now(ZoneInfo(settings.timezone)).date()
    with locked(warehouse.root, settings.storage.lease_seconds) as check_lock:
        for line in maintain(Warehouse(warehouse.root, check_lock), settings, today):
            click.echo(line)
