"""An Airflow 3 DAG that runs each night once its day is over."""

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "searchjury",
    # With data intervals, `ds` is the day that has just ended.
    schedule=CronDataIntervalTimetable("15 3 * * *", timezone="UTC"),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    # A warehouse takes one run at a time.
    max_active_runs=1,
):
    BashOperator(
        task_id="nightly",
        bash_command="searchjury nightly --config /etc/searchjury.toml --date {{ ds }} "
        "--input s3a://search/logs --warehouse s3a://search/warehouse",
        # Running a night again is always safe.
        retries=2,
    )
