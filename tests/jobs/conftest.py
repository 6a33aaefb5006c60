import pytest

from shop import Shop


@pytest.fixture
def shop(spark, tmp_path, monkeypatch):
    """A shop whose nights run ingest, feedback and evaluate: the jobs that count the logs."""
    from searchjury_jobs import nightly

    load_jobs = nightly.load_jobs
    monkeypatch.setattr(
        nightly, "load_jobs", lambda names: load_jobs({"feedback", "evaluate"} & set(names))
    )
    return Shop(tmp_path)
