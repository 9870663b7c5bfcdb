"""The Celery application: `celery --app birdint_dagster.celery_app worker`.

The broker URL is read from the instance in DAGSTER_HOME, so that the two always match.
"""

import dagster as dg
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tasks import create_execute_job_task

with dg.DagsterInstance.get() as instance:
    assert isinstance(instance.run_launcher, CeleryRunLauncher), (
        "run_launcher in dagster.yaml must be CeleryRunLauncher"
    )
    app = instance.run_launcher.celery

execute_job = create_execute_job_task(app)
