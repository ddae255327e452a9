"""Tasks, what may be done to them, and reading the store."""

from devspace.supervisor.core.actions import Action, available_actions
from devspace.supervisor.core.dependents import dependents_text
from devspace.supervisor.core.issue import Watch
from devspace.supervisor.core.pull_request import Ci, MergeState, PullRequest, PullState, ReviewState
from devspace.supervisor.core.records import read_note, read_record
from devspace.supervisor.core.risk import finding_text, findings, riskiest_first, tasks_by_flag
from devspace.supervisor.core.status import ENDED, NOT_BEGUN, UNDER_WAY, Cause, State
from devspace.supervisor.core.store import Store, read_log, read_sprint
from devspace.supervisor.core.task import AD_HOC, Flag, GateStatus, LogEntry, Spec, Sprint, Task, pull_request_line
from devspace.supervisor.runs.registry import RunningJob, running_jobs
from devspace.supervisor.system.locks import supervisor_pid
