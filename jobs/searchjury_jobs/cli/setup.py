"""`searchjury setup`."""

import click

from searchjury_jobs import jars


@click.command()
def command() -> None:
    """Check Java and fetch Delta's jars, so that later runs work offline.

    Prints the jars' paths with commas between, as spark-submit's --jars takes them.
    """
    jars.java()
    click.echo(",".join(map(str, jars.fetch(jars.DELTA))))
