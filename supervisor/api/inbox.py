"""What a worker says to its supervisor."""

from devspace.supervisor.runs import inbox
from devspace.supervisor.system.folder import FOLDER_VARIABLE, Assignment, WorkerFolder
