"""`python -m searchjury_jobs`, and the file to hand to spark-submit."""

from searchjury_jobs.cli import main

main(prog_name="searchjury")
