from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.preview import ShipPreview, preview_shipment


def test_work_begun_on_a_detached_head_is_compared_with_the_branch_that_it_would_go_to(project):
    sprint = Sprint("A-1", "", None, "", None, "")
    sprint.target, sprint.base = "work", project.git("rev-parse", "HEAD")
    project.git("switch", "-qc", "work")
    project.commit({"a": "1\n"})
    project.git("switch", "-q", "--detach", "main")
    assert preview_shipment(project.repo, sprint, []) == ShipPreview(None)
    project.git("switch", "-q", "main")
    preview = preview_shipment(project.repo, sprint, [])
    assert preview.source == "main" and [file.path for file in preview.files] == ["a"]
