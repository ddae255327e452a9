import pytest

from tests.support.waiting import until
from tests.tui.slack.stand_in import APP_TOKEN, BOT_TOKEN, Slack


@pytest.fixture
def slack(sandbox, project):
    """The stand-in, with U1 and U2 allowed. The project's agent runs each prompt's last line as a shell script."""
    server = Slack()
    sandbox.env |= {"SLACK_API_URL": f"{server.url}/api/", "SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
    project.shell_agent('eval "$(tail -n 1 "$DEVSPACE_PROMPT_FILE")"')
    project.configure(chat={"users": ["U1", "U2"]})
    yield server
    sandbox.close()
    server.close()


def connect(project, slack):
    before = slack.connections
    app = project.start("slack")
    line = app.stdout.readline()
    assert line.startswith("Connected to Stand-in as @devspace"), line + app.stdout.read()
    until(lambda: slack.connections > before)
    return app
