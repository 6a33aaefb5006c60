"""`python -m searchjury_jobs`."""

from searchjury_jobs.cli import main

main(prog_name="searchjury")
