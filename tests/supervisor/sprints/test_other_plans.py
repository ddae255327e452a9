import pytest

from devspace.supervisor.system.errors import DevspaceError
from tests.supervisor.ledger import samples
from tests.support.agents import WRITES_A_FILE
from tests.support.in_process import InProcess


@pytest.mark.trial
def test_two_features_are_two_sprints_and_each_ships_its_own(project):
    project.shell_agent(WRITES_A_FILE)
    cart, pay = "specs/001-cart/tasks.md", ".kiro/specs/pay/tasks.md"
    project.commit({cart: "- [ ] T001 Add a cart\n", pay: "- [ ] 1. Pay\n  - [ ] 1.1 Take cards\n"})

    assert "Read as Spec Kit.\nWAVE" in project.devspace("run", cart).stdout
    project.devspace("run", ".kiro/specs/pay")

    assert [project.git("show", "-s", "--format=%s", f"sprint/{name}") for name in ("001-cart", "pay")] == [
        "T001: Add a cart",
        "1.1: Take cards",
    ]
    assert project.json("log", "1.1")[-1]["kind"] == "landed"
    assert "Take cards" in project.devspace("report", pay).stdout
    project.devspace("ship", pay)
    assert project.git("show", f"HEAD:{pay}") == "- [x] 1. Pay\n  - [x] 1.1 Take cards"
    assert project.git("show", f"HEAD:{cart}") == "- [ ] T001 Add a cart"


def test_plans_that_come_to_the_same_name_are_separate_sprints(project):
    project.shell_agent(WRITES_A_FILE)
    places = {
        "cart": ".kiro/specs/cart/tasks.md",
        "openspec-changes-cart-tasks": "openspec/changes/cart/tasks.md",
        "sprints-cart": "sprints/cart.md",
        "cart-md": "cart.md",
    }
    plans = {name: str(project.write(place, f"- [ ] [T-1] {name}\n")) for name, place in places.items()}
    with InProcess(project) as supervisor:
        for plan in [*plans.values()] * 2:
            supervisor.sprints.load(plan)
        assert {name: sprint.ledger for name, sprint in supervisor.store.sprints.items()} == plans
        assert all(task.spec.title == task.sprint for task in supervisor.store.current())


def test_another_plan_does_not_take_over_a_sprint_whose_plan_is_gone(project):
    project.shell_agent(WRITES_A_FILE)
    with InProcess(project, "- [ ] [T-1] A\n") as supervisor:
        first = project.root / "sprints/s.md"
        moved = project.write("later/s.md", first.read_text())
        first.unlink()
        with pytest.raises(DevspaceError, match="already has the ledger"):
            supervisor.sprints.load(str(project.write("other/s.md", "- [ ] [T-1] B\n")))
        supervisor.sprints.load(str(moved))
        assert supervisor.store.sprints["s"].ledger == str(moved)


@pytest.mark.trial
def test_a_sprint_remembers_the_format_that_was_chosen(project):
    project.shell_agent(WRITES_A_FILE)
    project.commit({"launch.md": "- [ ] Step 1: A\n- [ ] Step 2: B\n"})
    project.devspace("run", "launch.md", "--format", "list")
    assert [task["done"] for task in project.json("tasks", "launch")] == [True, True]
    project.devspace("ship", "launch")
    assert project.git("show", "HEAD:launch.md") == "- [x] Step 1: A\n- [x] Step 2: B"


@pytest.mark.trial
def test_a_folder_is_ticked_and_shipped_and_an_export_is_left_alone(project):
    project.shell_agent(WRITES_A_FILE)
    project.commit({**samples.PLANS, ".beads/issues.jsonl": samples.bead("shop-a1")})
    project.devspace("run", "backlog")
    assert "left as it is" in project.devspace("run", ".beads/issues.jsonl").stdout
    project.devspace("ship", "backlog/tasks")
    project.devspace("ship", "beads")
    assert "status: Done" in project.git("show", "HEAD:backlog/tasks/task-10 - Part-10.md")
    assert project.git("status", "--porcelain", "backlog", ".beads") == ""
    assert project.git("show", "HEAD:.beads/issues.jsonl") == samples.bead("shop-a1").strip()
