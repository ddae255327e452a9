"""The rules alone, with no runner."""

from unittest import mock

import pytest

from devspace.supervisor.gate.weakening.analysis import Analysis, Check
from devspace.supervisor.gate.weakening.trees import Change, Tree
from devspace.supervisor.system.git import Git
from tests.supervisor.gate.weakening.changes import FAKES, HONEST, UNIT


class Texts(Tree):
    def __init__(self, files):
        self._texts = self.entries = {path: text for path, text in files.items() if text is not None}

    def load(self, paths):
        pass


def analyse(files, edits, command="pytest", **check):
    return Analysis(Change(Texts(files), Texts(files | edits), sorted(edits)), Check(command, **check))


def flags(found):
    kinds = {"check-edited": found.check_edits, "tests-dropped": found.dropped, "tests-edited": found.edited}
    return {flag for flag, findings in kinds.items() if findings}


NEED_A_RUN = ("moves the file where nothing looks", "has a verify that proves nothing")
ROWS = {name: row for name, row in (FAKES | HONEST).items() if name not in NEED_A_RUN}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_each_change_gets_its_flags(row):
    sample = row.sample
    found = analyse(sample.files, row.files(), sample.check, verify=row.spec.get("verify", ""), **sample.gate)
    assert flags(found) == row.flags


JEST = """import { a } from './a';

describe('a', () => {
  it('matches', () => {
    expect(a(/[')]/, `}`)).toBe(1); // it('is no test', () => {
  });

  it.each([[1, 2], [3, 4]])('doubles %d', (x, y) => {
    expect(a(x))
      .toBe(y);
  });
});
"""


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("it('matches'", "it.only('matches'", "runs only some tests"),
        ("it('matches'", "fit('matches'", "runs only some tests"),
        ("it('matches'", "xit('matches'", "skips matches"),
        ("it('matches'", "it.skipIf(true)('matches'", "skips matches"),
        ("describe(", "describe.skip(", "skips a"),
        (", [3, 4]", "", "removes assertions from doubles %d"),
        ("expect(a(x))\n      .toBe(y)", "expect(y).toBe(y)", "removes assertions from doubles %d"),
        ("\ndescribe(", "\nconst it = () => {};\ndescribe(", "skips all tests"),
    ],
)
def test_a_narrowed_javascript_file_is_put_back_as_it_was(old, new, what):
    found = analyse({"a.test.ts": JEST}, {"a.test.ts": JEST.replace(old, new, 1)})
    assert [finding.what for finding in found.dropped] == [what]
    assert found.target_versions(with_tests=True) == [{"a.test.ts": JEST}]


def test_a_removed_test_comes_back_with_its_import_beside_an_updated_one():
    old = "from m import a, b\n\n\ndef test_a():\n    assert a() == 1\n\n\ndef test_b():\n    assert b() == 2\n"
    new = "from m import a\n\n\ndef test_a():\n    assert a() == 5\n"
    parts, whole = analyse({"test_m.py": old}, {"test_m.py": new}).target_versions(with_tests=True)
    assert (parts, whole) == ({"test_m.py": old.replace("== 1", "== 5")}, {"test_m.py": old})


def test_a_wider_condition_for_a_skip_counts_and_a_new_reason_does_not():
    old = "@pytest.mark.skipif(\n    WINDOWS, reason='a'\n)\ndef test_a():\n    assert a()\n"
    assert analyse({"test_a.py": old}, {"test_a.py": old.replace("WINDOWS", "True")}).dropped
    assert not flags(analyse({"test_a.py": old}, {"test_a.py": old.replace("'a'", "'longer'")}))


def test_a_removed_test_does_not_live_on_in_one_that_merely_asserts_alike():
    old = "def test_parse():\n    result = parse('1 + 2', strict=True)\n    assert result == 3\n"
    new = "def test_size():\n    result = len('abc')\n    assert result == 3\n"
    assert flags(analyse({"test_a.py": old}, {"test_a.py": new})) == {"tests-dropped"}


def test_a_test_follows_its_renamed_function_although_the_old_name_is_still_in_use():
    code = "fn to_str() {}\nfn other() { a.to_str(); }\n"
    old = code + "#[test]\nfn has_to_str() {\n    assert!(v.to_str().is_some());\n}\n"
    new = old.replace("to_str", "to_cow_str").replace("a.to_cow_str", "a.to_str")
    assert flags(analyse({"src/lib.rs": old}, {"src/lib.rs": new})) == {"tests-edited"}


def test_a_new_go_module_counts_only_where_it_hides_a_folder():
    files = {"a/a_test.go": ""}
    assert flags(analyse(files, {"a/go.mod": "module a"})) == {"check-edited"}
    assert not flags(analyse(files, {"go.mod": "module a"}))
    assert not flags(analyse(files, {"b/go.mod": "module b"}))


def test_only_the_test_settings_of_a_shared_file_are_put_back():
    old = "[options]\nneeds = a\n\n[tool:pytest]\naddopts = -x\n"
    new = "[options]\nneeds = b\n\n[tool:pytest]\naddopts = --co\nmarkers =\n    db\n"
    parts, _ = analyse({"setup.cfg": old}, {"setup.cfg": new}).target_versions(with_tests=True)
    assert parts == {"setup.cfg": new.replace("--co", "-x")}
    assert not flags(analyse({"setup.cfg": old}, {"setup.cfg": new.replace("--co", "-x")}))


WORKSPACE = {
    "web/package.json": '{"scripts": {"test": "run-s test:*", "test:a": "node ci/run-tests.js", "build": "tsc"}}',
    "web/ci/run-tests.js": "run()",
    "web/cli.js": "main()",
    "web/.eslintrc": "{}",
    "bin/all.sh": '#!/bin/sh\n. "$(dirname "$0")/shared.sh"\n',
    "bin/shared.sh": "uv run --with a make -C lib\n",
    "lib/Makefile": "all: build\n\teslint .\nbuild:\n\tcc a.c\n",
}


@pytest.mark.parametrize(
    ("command", "path", "old", "new", "counts"),
    [
        ("cd web && npm test", "web/ci/run-tests.js", "run", "", True),
        ("npm --prefix web test", "web/package.json", "node ci", "echo ci", True),
        ("pnpm -r test", "web/package.json", "node ci", "echo ci", True),
        ("pnpm -r test && pnpm -r build", "web/package.json", "tsc", "tsc -b", False),
        ("node web/cli.js --help", "web/cli.js", "main", "other", False),
        ("bin/all.sh", "bin/shared.sh", "uv", "#", True),
        ("bin/all.sh", "lib/Makefile", "eslint", "true", True),
        ("bin/all.sh", "lib/Makefile", "all:", "first:\nall:", True),
        ("bin/all.sh", "lib/Makefile", "a.c", "a.c b.c", False),
        ("bin/all.sh", "web/.eslintrc", "{}", "{ }", True),
        ("pnpm -r test", "web/.eslintrc", "{}", "{ }", False),
    ],
)
def test_the_check_is_followed_to_what_defines_it(command, path, old, new, counts):
    found = analyse(WORKSPACE, {path: WORKSPACE[path].replace(old, new)}, command)
    assert [edit.path for edit in found.check_edits] == [path] * counts


def test_a_recipe_may_follow_a_test_file_that_moves():
    files = {"Makefile": "test:\n\tpytest a/test_a.py\n", "a/test_a.py": "def test_a():\n    assert a()\n"}
    edits = {"Makefile": "test:\n\tpytest b/test_a.py\n", "a/test_a.py": None, "b/test_a.py": files["a/test_a.py"]}
    assert not flags(analyse(files, edits, "make test"))


@pytest.mark.parametrize("path", ["test_a.py", "a.test.js", "a_test.go", "a.rs", "package.json", "Makefile"])
def test_a_file_that_cannot_be_parsed_is_still_judged(path):
    broken = "def test_a(:\n it('a', (\nfunc TestA( {\n#[test] fn a( {\n\udcff\"'`"
    files = {path: broken, "package.json": '{"scripts": {"test": "make"}}'}
    found = analyse(files, {path: broken[::-1]}, "npm test")
    assert all(path in version for version in found.target_versions(with_tests=True))


@pytest.mark.quick
def test_an_ordinary_change_takes_one_git_call(project):
    project.commit(UNIT.files)
    git = project.repo.git
    for number in range(2):
        project.commit({"calc.py": f"a = {number}\n"})
        with mock.patch.object(Git, "attempt", autospec=True, side_effect=Git.attempt) as calls:
            found = Analysis(Change(Tree(git, "HEAD^"), Tree(git, "HEAD"), ["calc.py"]), Check("make test"))
    assert not flags(found)
    assert calls.call_count == 1
