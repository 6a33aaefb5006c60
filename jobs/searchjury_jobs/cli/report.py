"""`searchjury report`."""

from datetime import date

import click

from searchjury_jobs.cli.options import DAYS, warehouse_options
from searchjury_jobs.settings import Settings
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.views.page import report_file, write_report


@click.command()
@click.option("--date", "days", type=DAYS, help="A night or a range; by default the last night.")
@warehouse_options
def command(warehouse: Warehouse, days: list[date] | None, settings: Settings) -> None:
    """Write a night's report again from its tables, and print where it is."""
    for day in warehouse.chosen_nights(days):
        write_report(warehouse, day, settings)
        click.echo(report_file(warehouse, day))
