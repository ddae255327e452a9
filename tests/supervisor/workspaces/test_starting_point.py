import re

from devspace.supervisor.workspaces.starting_point import starting_point, unseen_edits


def test_what_workers_get_anyway_is_not_said_to_be_lacking(project):
    for name in ("devspace.toml", "sprints/s.md", ".env", "CLAUDE.local.md", "debug.log"):
        project.write(name, "x")
    commit = project.git("rev-parse", "HEAD")[:7]
    assert starting_point(project.repo, None, [".env"]) == f"Workers start from main at {commit}."
    assert unseen_edits(project.repo, [".env"]) == ""
    project.git("checkout", "-q", "--detach")
    assert starting_point(project.repo, "missing", [".env"]) == f"Workers start from HEAD at {commit}."


def test_edits_and_commits_that_the_start_lacks_are_named(project):
    start = project.git("rev-parse", "HEAD")[:7]
    mine, *_, theirs = (project.commit({}, f"Commit {n}") for n in range(3))
    project.git("remote", "add", "origin", "../nowhere")
    project.git("update-ref", "refs/remotes/origin/main", theirs)
    project.git("branch", "-u", "origin/main")
    project.git("reset", "-q", mine)
    for name in ("a.txt", "c.txt", "d/e.txt", "f.txt"):
        project.write(name, "x")
    edits = "your uncommitted changes to a.txt, c.txt, d/e.txt and 1 more"
    assert starting_point(project.repo, "sprint/s", []) == (
        f"Workers start from sprint/s at {start}, which lacks {edits}, and 1 commit of main, "
        "and 2 commits of origin/main."
    )
    assert unseen_edits(project.repo, []).startswith(f"The planner sees {edits}. Workers will not")


def test_run_spawn_and_plan_say_what_workers_will_not_see(project):
    project.shell_agent("""touch "$DEVSPACE_TASK.txt" ||:; echo '{"tasks": [{"id": "T-1", "title": "Do it"}]}'""")
    project.write("a.txt", "edited\n")
    edits = "your uncommitted changes to a.txt."
    assert f"The planner sees {edits}" in project.devspace("plan", "A goal").stdout
    start = project.git("rev-parse", "HEAD")[:7]
    said = project.devspace("run", project.ledger("- [ ] T-1 Work | agent: sh\n"), "--detach").stdout
    assert re.search(rf"Workers start from sprint/s at \w+, which lacks {edits}", said)
    assert f"at {start}, which lacks {edits}" in project.devspace("spawn", "Work").stdout


def test_the_ticks_in_another_sprints_plan_are_not_called_the_users_changes(project):
    project.shell_agent('touch "$DEVSPACE_TASK.txt"')
    project.commit({"plans/first.md": "- [ ] T-1 One\n", "plans/second.md": "- [ ] T-2 Two\n"})
    project.devspace("run", "plans/first.md")
    assert "plans/first.md" in project.git("status", "--short")

    assert "uncommitted" not in project.devspace("run", "plans/second.md").stdout
