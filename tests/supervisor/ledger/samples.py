"""A small plan in each format, by where its tool keeps it."""

import json
import textwrap

SPEC_KIT = """\
# Tasks: Cart

**Input**: spec.md

## Phase 1: Setup

- [ ] T001 Create the project in src/shop/
- [ ] T002 [P] Configure linting in pyproject.toml
- [ ] T003 [P] Describe the shop in docs/shop.md
- [ ] T004 [P] Configure coverage in pyproject.toml

## Phase 2: User Story 1 - Add to cart

### Tests for User Story 1

- [ ] T005 [P] [US1] Contract test for POST /cart in tests/test_cart.py

### Implementation for User Story 1

- [ ] T006 [P] [US1] Create Item in src/shop/item.py
- [ ] T007 [P] [US1] Create Cart in src/shop/cart.py
- [ ] T008 [US1] Add the endpoint in src/shop/api.py (depends on T006, T007)
  - [ ] Refuse a negative count

## Notes

- [P] tasks = different files
"""

KIRO = """\
# Implementation Plan

- [ ] 1. Set up the project
  - _Requirements: 1.1_

- [ ] 2. Build the cart
- [-] 2.1 Write the model in `src/cart.py`
  - Keep prices in cents
  - _Requirements: 1.2, 3.1_
  - [ ]* 2.2 Write unit tests
  - [ ] 2.3 Write the view

- [ ] 3. Checkpoint - Ensure all tests pass
"""

OPENSPEC = """\
## 1. Model

- [ ] 1.1 Write a failing test for totals in tests/test_total.py
- [ ] 1.2 Add totals to src/cart.py

## 2. Docs

- [ ] 2.1 Describe totals
"""

STEPS = """\
# Cart Implementation Plan

**Goal:** A cart.

### Task 1: The model

**Files:**
- Create: `src/cart.py`
- Modify: `src/shop.py:10-20`

- [ ] **Step 1: Write the failing test**

```python
# A comment, not a heading
assert total("elsewhere/prices.csv") == 0
```

- [ ] **Step 2: Commit**

---

### Task 2: The view

- [ ] **Step 1: Commit**
"""

FIX_PLAN = """\
# Fix plan

## Low Priority
- [ ] Polish

## High Priority
- [ ] Mend the build
- [ ] Mend the tests
"""

PRD = json.dumps(
    {
        "project": "Shop",
        "userStories": [
            {"id": "US-001", "title": "Pay", "priority": 2, "acceptanceCriteria": ['"passes": false'], "passes": False},
            {"id": "US-002", "title": "Add", "priority": 1, "acceptanceCriteria": [], "passes": False, "notes": ""},
        ],
    },
    indent=2,
)


def master_task(number, *dependencies, status="pending", **more):
    return {"id": number, "title": f"Part {number}", "status": status, "dependencies": dependencies, **more}


TASK_MASTER = json.dumps(
    {
        "master": {
            "tasks": [
                master_task(1, subtasks=[master_task(1), master_task(2, 1)]),
                master_task(2, priority="high"),
                master_task(3, 1, "2"),
            ],
            "metadata": {},
        }
    },
    indent=2,
)


def bead(name, status="open", **links):
    dependencies = [{"depends_on_id": other, "type": kind.replace("_", "-")} for kind, other in links.items()]
    return json.dumps({"id": name, "title": name, "status": status, "priority": 2, "dependencies": dependencies}) + "\n"


BEADS = "".join(
    [
        bead("shop-a1"),
        bead("shop-b2", blocks="shop-a1"),
        bead("shop-b2.1", parent_child="shop-b2"),
        bead("shop-c3", related="shop-a1"),
        bead("shop-d4", "tombstone"),
    ]
)


def backlog_task(number, dependencies="[]"):
    return textwrap.dedent(f"""\
        ---
        id: TASK-{number}
        title: Part {number}
        status: To Do
        assignee: [@me]
        dependencies: {dependencies}
        ---

        ## Acceptance Criteria
        <!-- AC:BEGIN -->
        - [ ] #1 It works
        <!-- AC:END -->
        """)


PLANS = {
    "specs/001-cart/tasks.md": SPEC_KIT,
    ".kiro/specs/cart/tasks.md": KIRO,
    "openspec/changes/add-totals/tasks.md": OPENSPEC,
    "docs/plans/2026-01-05-cart.md": STEPS,
    "@fix_plan.md": FIX_PLAN,
    "scripts/ralph/prd.json": PRD,
    ".taskmaster/tasks/tasks.json": TASK_MASTER,
    ".beads/issues.jsonl": BEADS,
    "backlog/tasks/task-2 - Part-2.md": backlog_task(2),
    "backlog/tasks/task-10 - Part-10.md": backlog_task(10, "[task-2, task-1]"),
    "backlog/completed/task-1 - Part-1.md": backlog_task(1),
    "backlog/tasks/readme.md": "Tasks live here.\n",
}
