"""The nightly on a standalone cluster with S3, and through Spark Connect: `make test-cluster`."""

import os
import socket
import subprocess
import time
from datetime import date

import pytest
from pyarrow import fs

from cluster.services import HOST, SECRET_KEY, Services, free_port, wait_for
from searchjury.errors import SearchjuryError
from searchjury.synthetic import Scenario, write_input
from searchjury_jobs.settings.load import load
from searchjury_jobs.store.location import Location
from searchjury_jobs.store.lock import locked
from searchjury_jobs.store.warehouse import Warehouse
from support import ROOT, assert_same_results

DAY = date(2026, 1, 1)
LEASE_SECONDS = 15
OPTIONS = ["--date", str(DAY), "--set", f"storage.lease_seconds={LEASE_SECONDS}"]
DISTRIBUTED = ["--set", "spark.small_on_driver=false"]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    services = Services(tmp_path_factory.mktemp("cluster"))
    try:
        services.start_s3(os.environ["WEED"])
        services.start_master()
        services.workers = [services.start_worker(name) for name in ("worker1", "worker2")]
        write_input(Scenario(seed=11, days=1, searches=3000), services.folder / "input")
        fs.copy_files(str(services.folder / "input"), "search/input", None, services.s3)
        yield services
    finally:
        services.stop()


def searchjury(services, *arguments):
    command = [services.python.with_name("searchjury"), *map(str, arguments)]
    return subprocess.run(
        command, cwd=services.folder, env=services.env, capture_output=True, text=True, timeout=900
    )


@pytest.fixture(scope="module")
def local(services):
    done = searchjury(services, "nightly", "--input", "input", "--warehouse", "local", *OPTIONS)
    assert done.returncode == 0, done.stderr
    return Warehouse.open(Location.of(services.folder / "local"))


def on_s3(services, name):
    return Location.of(f"s3a://search/{name}", load(None, services.storage_settings))


def with_store(services):
    return [word for setting in services.storage_settings for word in ("--set", setting)]


def submit(services, name, *more):
    paths = ("--input", "s3a://search/input", "--warehouse", f"s3a://search/{name}")
    script = ROOT / "conf" / "submit.py"
    return services.submit(name, services.master, script, "nightly", *paths, *OPTIONS, *more)


def test_a_night_on_the_cluster_equals_a_local_one_although_a_worker_dies(services, local):
    driver = submit(services, "cluster", *DISTRIBUTED, "--set", "spark.catalog_schema=search")
    wait_for(lambda: f"{DAY} feedback" in services.log("cluster"), "the feedback job", 400)

    paths = ("--input", "s3a://search/input", "--warehouse", "s3a://search/cluster")
    second = searchjury(services, "nightly", *paths, *OPTIONS, *with_store(services))
    assert second.returncode == 1
    assert "another run holds the lock" in second.stderr

    assert driver.poll() is None
    services.kill(services.workers.pop())
    assert driver.wait(1200) == 0, services.log("cluster")[-5000:]
    assert "Lost executor" in services.log("cluster")

    root = on_s3(services, "cluster")
    assert_same_results(Warehouse.open(root), local)
    assert (root / "reports" / f"{DAY}.html").exists()
    assert SECRET_KEY not in services.log("cluster")
    for file in root.files():
        with services.s3.open_input_file(file.path) as content:
            assert SECRET_KEY.encode() not in content.read(), file.path

    store = ("--warehouse", "s3a://search/cluster", *with_store(services))
    assert f"{DAY}  complete" in searchjury(services, "status", *store).stdout
    for upkeep in (["maintain"], ["forget", "--user", "nobody"]):
        done = searchjury(services, *upkeep, *store)
        assert done.returncode == 0, done.stderr
    assert_same_results(Warehouse.open(root), local)


def test_a_dead_drivers_lease_runs_out(services):
    root = on_s3(services, "abandoned")
    driver = submit(services, "abandoned")
    wait_for((root / "nights").exists, "the driver to take the lock")
    services.kill(driver)

    with pytest.raises(SearchjuryError, match="another run holds"), locked(root, LEASE_SECONDS):
        pass
    time.sleep(LEASE_SECONDS)
    with locked(root, LEASE_SECONDS) as check:
        check()
    # A lease that was given back is free at once.
    with locked(root, LEASE_SECONDS) as check:
        check()


def test_a_night_through_spark_connect_equals_a_local_one(services, local):
    port = free_port()
    server = (
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    )
    binding = {"spark.connect.grpc.binding.address": HOST, "spark.connect.grpc.binding.port": port}
    services.submit("server", "local[2]", *server, **binding)
    wait_for(lambda: socket.create_connection((HOST, port)).close() or True, "Spark Connect")

    paths = ("--input", "s3a://search/input", "--warehouse", "s3a://search/connect")
    remote = ("--master", f"sc://{HOST}:{port}", *DISTRIBUTED, *with_store(services))
    done = searchjury(services, "nightly", *paths, *OPTIONS, *remote)

    assert done.returncode == 0, done.stderr
    assert_same_results(Warehouse.open(on_s3(services, "connect")), local)
