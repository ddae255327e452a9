"""The message of a job's commit. The `commit-msg` hook is asked about it before the agent spends anything."""

import os
from functools import partial

from devspace.supervisor.config.subjects import USUAL_TEMPLATES, task_subject
from devspace.supervisor.runs.headless import Outcome, Stopped
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workspaces.screening import NAME_IT, CommitRefused, has_hooks, run_hooks
from devspace.supervisor.workspaces.trees import git_dir, private_index
from devspace.supervisor.workspaces.workspace import Workspace


def job_messages(template: str | None, thread: str, label: str, prompt: str) -> list[str]:
    """The one to use, and those to try if the hook refuses it."""
    title = mask(one_line(prompt, 70))
    named = [task_subject(one, thread, label, title) for one in ([template] if template else USUAL_TEMPLATES)]
    # A prompt may begin with a name such as "API", and commitlint takes no capital there.
    led_in = task_subject(template or USUAL_TEMPLATES[0], thread, label, f"Work on {title}")
    subjects = dict.fromkeys([*named, led_in] if template else [title, *named, led_in])
    return [f"{subject}\n\nDevspace-Job: {label}\n" for subject in subjects]


def first_accepted(messages: list[str], workspace: Workspace) -> str:
    """Raises Stopped if the hook takes none of them."""
    tree, refusals = workspace.folder.worktree, []
    if not has_hooks(git := Git(tree)):
        return messages[0]
    environment = partial(workspace.environment, os.environ, {})
    with private_index(git, git_dir(tree)) as index:
        for message in messages:
            try:
                run_hooks(index, message, environment, strict=True, only_message=True)
            except CommitRefused as refusal:
                refusals.append(refusal)
                # It hung, and would do so again.
                if refusal.hint != NAME_IT:
                    break
            else:
                return message
    reason = f"The job did not start, since its work could not be committed: {refusals[0]}"
    raise Stopped(Outcome.FAILED, f"{reason}\nA job with --read-only or --in-place commits nothing.")
