import subprocess
import sys

import pytest

from searchjury import UsageError
from searchjury_jobs.settings.load import load
from support import ROOT, cli


def test_assignments_override_the_file(tmp_path):
    (tmp_path / "a.toml").write_text('\ufeffseed = 3\ntimezone = "Asia/Tokyo"\n')
    words = ["seed=4", 'aggregate.methods=["rrf"]', "input.filter.site.id=007"]
    words += ["spark.conf.spark.sql.ansi.enabled=false", "input.fields.events.doc_id=item.sku"]
    settings = load(tmp_path / "a.toml", words)
    assert (settings.seed, settings.timezone) == (4, "Asia/Tokyo")
    assert list(settings.aggregate.methods) == ["rrf"]
    assert settings.input.filter == {"site.id": ["007"]}
    assert settings.input.fields == {"events": {"doc_id": "item.sku"}}
    assert settings.spark.properties == {"spark.sql.ansi.enabled": "false"}


@pytest.mark.parametrize(
    ("assignment", "advice"),
    [
        ("timzone=UTC", 'did you mean "timezone"'),
        ('evalute.measures=["AP"]', 'did you mean "evaluate.measures"'),
        ('measures=["AP"]', 'did you mean "evaluate.measures"'),
        ('evaluate.measures=["nDGC@10"]', 'did you mean "nDCG@10"'),
        ("timezone=Europe/Berln", 'did you mean "Europe/Berlin"'),
        ("input.fields.searches.egnine=x", 'did you mean "engine"'),
        ("window_nights=0", "window_nights: .*greater than or equal to 1"),
    ],
)
def test_a_wrong_setting_is_refused_with_advice(assignment, advice):
    with pytest.raises(UsageError, match=advice):
        load(None, [assignment])


@pytest.mark.parametrize("file", sorted((ROOT / "conf").glob("*.toml")), ids=lambda f: f.name)
def test_the_example_settings_load_and_change_something(file):
    assert load(file) != load()


@pytest.mark.parametrize("days", ["01/02/2026", "2026-01-03..2026-01-01", "2026-01-01.."])
def test_a_wrong_date_is_a_wrong_call(days):
    told = cli("nightly", "--input", ".", "--warehouse", ".", "--date", days, status=2).stderr
    assert "--date" in told


def test_missing_java_gets_one_line_that_says_what_to_install(tmp_path):
    command = [sys.executable, "-m", "searchjury_jobs", "setup"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "install a JDK 17" in line
