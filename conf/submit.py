"""The file to hand to spark-submit: `spark-submit [options] submit.py nightly --input ...`."""

from searchjury_jobs.cli import main

main(prog_name="searchjury")
