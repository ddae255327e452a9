"""How a pull request stands, and the issue that it is for."""

from rich.text import Text

from devspace.supervisor.api.tasks import Ci, MergeState, PullRequest, PullState, ReviewState, Sprint
from devspace.tui.screen.views.text import clip, prose


def standing_of(pull: PullRequest) -> tuple[str, str]:
    """The words, and the role to show them in."""
    faults = (pull.ci is Ci.FAILING, pull.merge is MergeState.CONFLICTING, pull.review is ReviewState.CHANGES_REQUESTED)
    if pull.trouble or (pull.state is PullState.OPEN and any(faults)):
        return pull.standing, "warn"
    return pull.standing, "good" if pull.state is PullState.MERGED else "faint" if pull.tidied else ""


def github_lines(sprint: Sprint | None, width: int, roomy: bool) -> list[Text]:
    """Above every tab. Addresses only given room."""
    issue, pull = (sprint.issue, sprint.pull_request) if sprint else (None, None)
    lines = prose(clip(f"Issue {issue.url}", width), width, "faint") if issue and roomy else []
    if issue and issue.stopped and pull and pull.state is PullState.OPEN:
        lines += prose(clip(f"Work has stopped: {issue.stopped}", width), width, "faint")
    if pull:
        words, role = standing_of(pull)
        lines += prose(f"Pull request {words}  {pull.url * roomy}".rstrip(), width, role)
        lines += prose(clip(f"! {pull.trouble}", 2 * width - 12), width, "warn") if pull.trouble else []
    return lines
