"""Headless jobs, their threads and images, and the planner."""

from devspace.supervisor.planning import planner
from devspace.supervisor.planning.planner import Draft, Progress
from devspace.supervisor.runs import images, threads
from devspace.supervisor.runs.headless import IN_QUEUE
from devspace.supervisor.runs.images import store_image
from devspace.supervisor.runs.job import Job, JobResult, Outcome, run_job
from devspace.supervisor.workers.launcher import new_worker
