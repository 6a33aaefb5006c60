"""The ingest job: from an input folder to the log and state tables."""
