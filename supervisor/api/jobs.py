"""Headless jobs, their threads and their images."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.runs import images, threads
from devspace.supervisor.runs.headless import IN_QUEUE
from devspace.supervisor.runs.images import store_image
from devspace.supervisor.runs.job import Job, JobResult, Outcome, run_job
from devspace.supervisor.workers.launcher import new_worker
