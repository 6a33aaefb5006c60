"""Keep a small synthetic warehouse of the current format. Run it once for each new format."""

import json
import tarfile
import tempfile
from pathlib import Path

from searchjury.synthetic import Scenario, write_input
from searchjury_jobs.nightly import run_nightly
from searchjury_jobs.settings import Settings
from searchjury_jobs.store.location import Location
from searchjury_jobs.store.manifest import FORMAT_VERSION
from searchjury_jobs.store.warehouse import Warehouse, count_rows
from searchjury_jobs.tables import all_tables


def anonymous(member):
    member.uname = member.gname = ""
    return member


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    scenario = Scenario(days=2, searches=150, topics=3, people=1, unlogged=0.3, dirty=0.02)
    write_input(scenario, folder / "input")
    root = Location.of(folder / "warehouse")
    run_nightly(Location.of(folder / "input"), root, scenario.dates[:1], Settings())
    rows = {name: count_rows(Warehouse(root).files(table)) for name, table in all_tables().items()}
    for log in folder.glob("warehouse/*/_delta_log/*.json"):
        log.write_text(log.read_text().replace(name, ""))
    (folder / "rows.json").write_text(json.dumps(rows))
    with tarfile.open(
        Path(__file__).with_name(f"warehouse-{FORMAT_VERSION}.tar.xz"), "x:xz"
    ) as kept:
        for path in sorted(folder.iterdir()):
            kept.add(path, path.name, filter=anonymous)
