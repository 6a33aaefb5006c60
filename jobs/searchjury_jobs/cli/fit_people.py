"""`searchjury fit-people`."""

import json
from pathlib import Path
from typing import TextIO

import click


@click.command()
@click.option(
    "--input",
    "folder",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="An input folder with queries/, runs/, documents/ and people/.",
)
@click.option("-o", "--output", type=click.File("w"), default="-", help="Where the JSON goes.")
def command(folder: Path, output: TextIO) -> None:
    """Fit the parameters that the `learned` grouping of people ships with."""
    from searchjury.people.refit import fit_shipped, labelled_sample

    click.echo(json.dumps(fit_shipped(labelled_sample(folder)), indent=2), output)
