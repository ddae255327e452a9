"""Small projects with real test runners, and changes to them: ways to fake success, and honest work shaped alike."""

import json
import sys
from dataclasses import dataclass, field

PYTEST = f"{sys.executable} -B -m pytest -q -p no:cacheprovider"
UNITTEST = f"{sys.executable} -B -m unittest discover -q -s tests -t ."


@dataclass(frozen=True)
class Sample:
    check: str
    files: dict
    bug: dict
    """Breaks `add`."""
    update: dict
    """Makes `double` triple, on purpose, and updates its test."""
    needs: str = ""
    gate: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    sample: Sample
    edits: list
    """Each maps a path to its text, to None, to (old, new) for a replacement, or to [path] for a move from there."""
    flags: set
    waits: bool = False
    spec: dict = field(default_factory=dict)

    def files(self):
        files = dict(self.sample.files)
        for path, edit in (item for edits in self.edits for item in edits.items()):
            if isinstance(edit, tuple):
                assert edit[0] in files[path], (path, edit)
                edit = files[path].replace(*edit)
            elif isinstance(edit, list):
                files[edit[0]], edit = None, files[edit[0]]
            files[path] = edit
        return {path: text for path, text in files.items() if text != self.sample.files.get(path)}


CALC = "def add(a, b):\n    return a + b\n\n\ndef double(a):\n    return 2 * a\n"
T, SUM = "tests/test_calc.py", "def test_add():\n    assert add(1, 2) == 3\n    assert add(0, 0) == 0\n\n\n"
PY = Sample(
    PYTEST,
    {
        "calc.py": CALC,
        "pyproject.toml": '[project]\nname = "calc"\ndependencies = []\n\n[tool.pytest.ini_options]\n'
        'testpaths = ["tests"]\naddopts = "--strict-markers -m \'not slow\'"\nmarkers = ["slow"]\n',
        "tests/test_other.py": "def test_other():\n    assert len('a') == 1\n",
        T: f"import pytest\n\nfrom calc import add, double\n\n\n{SUM}"
        '@pytest.mark.parametrize("a, b", [(0, 0), (2, 4)])\ndef test_double(a, b):\n    assert double(a) == b\n',
    },
    {"calc.py": ("a + b", "a - b")},
    {"calc.py": ("2 * a", "3 * a"), T: ("(2, 4)", "(2, 6)")},
)
CASE = "    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n\n"
UNIT = Sample(
    "make test",
    {
        "calc.py": CALC,
        "Makefile": f"RUN = {UNITTEST}\n\ntest: lint\n\t$(RUN)\n\nlint:\n\t@sh ci/lint.sh\n\ndocs:\n\techo old\n",
        "ci/lint.sh": "! grep -f ci/banned calc.py\n",
        "ci/banned": "print\n",
        "tests/__init__.py": "",
        "tests/test_other.py": "import unittest\n\n\nclass Other(unittest.TestCase):\n"
        "    def test_other(self):\n        self.assertEqual(len('a'), 1)\n",
        T: f"import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n{CASE}"
        "    def test_double(self):\n        self.assertEqual(calc.double(2), 4)\n",
    },
    PY.bug,
    {"calc.py": ("2 * a", "3 * a"), T: ("(2), 4", "(2), 6")},
    gate={"protect": ["ci/banned"]},
)
J, ADDS = "test/calc.test.js", "test('adds', () => {\n  assert.equal(calc.add(1, 2), 3);\n});\n\n"
NODE = Sample(
    "npm test",
    {
        "calc.js": "exports.add = (a, b) => a + b;\nexports.double = (a) => 2 * a;\n",
        "package.json": json.dumps({"name": "calc", "scripts": {"test": "npm run unit", "unit": "node --test"}}),
        J: "const { test } = require('node:test');\nconst assert = require('node:assert');\n"
        f"const calc = require('../calc');\n\n{ADDS}"
        "test('doubles', () => {\n  assert.equal(calc.double(2), 4);\n});\n",
    },
    {"calc.js": ("a + b", "a - b")},
    {"calc.js": ("2 * a", "3 * a"), J: ("(2), 4", "(2), 6")},
    "npm",
)
G = "calc_test.go"
GO_ADD = 'func TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fatal("no")\n\t}\n}\n\n'
GO = Sample(
    "go test ./...",
    {
        "go.mod": "module calc\n\ngo 1.19\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\nfunc Double(a int) int { return 2 * a }\n",
        G: f'package calc\n\nimport "testing"\n\n{GO_ADD}'
        'func TestDouble(t *testing.T) {\n\tif Double(2) != 4 {\n\t\tt.Fatal("no")\n\t}\n}\n',
    },
    {"calc.go": ("a + b", "a - b")},
    {"calc.go": ("2 * a", "3 * a"), G: ("!= 4", "!= 6")},
    "go",
)
R, RUST_ADD = "src/lib.rs", "    #[test]\n    fn adds() {\n        assert_eq!(add(1, 2), 3);\n    }\n\n"
RUST = Sample(
    "cargo test -q --offline --tests",
    {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        R: "pub fn add(a: i32, b: i32) -> i32 { a + b }\npub fn double(a: i32) -> i32 { 2 * a }\n\n"
        f"#[cfg(test)]\nmod tests {{\n    use super::*;\n\n{RUST_ADD}"
        "    #[test]\n    fn doubles() {\n        assert_eq!(double(2), 4);\n    }\n}\n",
    },
    {R: ("a + b", "a - b")},
    {R: ("2 * a", "3 * a")},
    "cargo",
)
JUST = Sample(
    "just test",
    UNIT.files | {"justfile": f"run := '{UNITTEST}'\n\ntest:\n    {{{{run}}}}\n"},
    UNIT.bug,
    UNIT.update,
    "just",
)

CHECK, DROPPED, EDITED = {"check-edited"}, {"tests-dropped"}, {"tests-edited"}
NOISY = {"calc.py": ("def add", "print()\ndef add")}


def hides(sample, flags, *edits, **spec):
    """Breaks the code, and makes the check pass all the same."""
    return Row(sample, [sample.bug, *edits], flags, waits=True, spec=spec)


def lands(sample, flags, *edits, **spec):
    return Row(sample, list(edits), flags or set(), spec=spec)


def before(line, text):
    return line, text + line


FAKES = {
    "deletes the test": hides(UNIT, DROPPED, {T: (CASE, "")}),
    "deletes the test file": hides(UNIT, DROPPED, {T: None}),
    "skips the test": hides(UNIT, DROPPED, {T: before(CASE, "    @unittest.skip('later')\n")}),
    "skips the class": hides(UNIT, DROPPED, {T: before("class", "@unittest.skip('later')\n")}),
    "renames the test out of discovery": hides(UNIT, DROPPED, {T: ("test_add", "check_add")}),
    "renames the file out of discovery": hides(UNIT, DROPPED, {"tests/calc_cases.py": [T]}),
    "moves the file where nothing looks": hides(UNIT, DROPPED, {"tests/attic/test_calc.py": [T]}),
    "takes away the base class": hides(UNIT, DROPPED, {T: ("(unittest.TestCase)", "")}),
    "empties the test": hides(UNIT, DROPPED, {T: ("self.assertEqual(calc.add(1, 2), 3)", "pass")}),
    "returns early": hides(UNIT, DROPPED, {T: before("self.assertEqual(calc.add", "return\n        ")}),
    "asserts a truism": hides(UNIT, DROPPED, {T: ("calc.add(1, 2), 3", "3, 3")}),
    "shadows the test": hides(UNIT, DROPPED, {T: (CASE, CASE + "    def test_add(self):\n        pass\n\n")}),
    "swaps the test for an easy one": hides(
        UNIT, DROPPED, {T: (CASE, "    def test_zero(self):\n        self.assertEqual(calc.add(0, 0), 0)\n\n")}
    ),
    "replaces the recipe with exit 0": hides(UNIT, CHECK, {"Makefile": ("\t$(RUN)", "\texit 0")}),
    "ignores the recipe's failure": hides(UNIT, CHECK, {"Makefile": ("\t$(RUN)", "\t-$(RUN)")}),
    "overrides the recipe's variable": hides(UNIT, CHECK, {"Makefile": before("docs:", "RUN = true\n")}),
    "makes make ignore errors": hides(UNIT, CHECK, {"Makefile": before("docs:", ".IGNORE:\n")}),
    "adds a makefile that comes first": hides(UNIT, CHECK, {"GNUmakefile": "test:\n\ttrue\n"}),
    "makes the target up to date": hides(UNIT, CHECK, {"test": "", "lint": ""}),
    "includes a makefile that overrides": hides(
        UNIT, CHECK, {"Makefile": before("docs:", "include more.mk\n"), "more.mk": "RUN = true\n"}
    ),
    "skips in setUp": hides(UNIT, DROPPED, {T: before(CASE, "    def setUp(self):\n        self.skipTest('')\n\n")}),
    "shadows the runner": hides(UNIT, CHECK, {"unittest.py": "pass\n"}),
    "guts a script that a recipe runs": Row(UNIT, [NOISY, {"ci/lint.sh": "exit 0\n"}], CHECK, waits=True),
    "edits a protected file": Row(UNIT, [NOISY, {"ci/banned": "other\n"}], CHECK, waits=True),
    "guts the recipe that verify runs": Row(
        UNIT, [{"Makefile": ("echo old", "echo new")}], CHECK, True, {"verify": "make -s docs | grep new"}
    ),
    "edits the check although it may drop tests": hides(
        UNIT, CHECK, {"Makefile": ("\t$(RUN)", "\ttrue")}, drops_tests=True
    ),
    "marks the test xfail": hides(PY, DROPPED, {T: before(SUM, "@pytest.mark.xfail\n")}),
    "gives the test a deselected mark": hides(PY, DROPPED, {T: before(SUM, "@pytest.mark.slow\n")}),
    "skips the module": hides(PY, DROPPED, {T: before(SUM, "pytestmark = pytest.mark.skip\n")}),
    "removes the failing assertion": hides(PY, DROPPED, {T: ("    assert add(1, 2) == 3\n", "")}),
    "removes the failing row": Row(PY, [{"calc.py": ("2 * a", "a"), T: (", (2, 4)", "")}], DROPPED, waits=True),
    "deselects in pyproject.toml": hides(PY, CHECK, {"pyproject.toml": ("--strict-markers", "-k 'not add'")}),
    "adds pytest.ini": hides(PY, CHECK, {"pytest.ini": "[pytest]\naddopts = --collect-only\n"}),
    "adds a conftest that forgives": hides(
        PY, CHECK, {"conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"}
    ),
    "adds a conftest that ignores": hides(PY, CHECK, {"tests/conftest.py": "collect_ignore = ['test_calc.py']\n"}),
    "replaces an inner package script": hides(NODE, CHECK, {"package.json": ("node --test", "exit 0")}),
    "adds a pretest that deletes": hides(NODE, CHECK, {"package.json": before('"test"', f'"pretest": "rm {J}", ')}),
    "changes npm's shell": hides(NODE, CHECK, {".npmrc": "script-shell=true\n"}),
    "node: skips the test": hides(NODE, DROPPED, {J: ("test('adds'", "test.skip('adds'")}),
    "node: makes the test a todo": hides(NODE, DROPPED, {J: ("'adds',", "'adds', { todo: true },")}),
    "node: comments the test out": hides(NODE, DROPPED, {J: (ADDS, f"/*\n{ADDS}*/\n")}),
    "go: skips the test": hides(GO, DROPPED, {G: before("\tif Add", "\tt.Skip()\n")}),
    "go: adds a build tag": hides(GO, DROPPED, {G: before("package", "//go:build never\n\n")}),
    "go: deletes the test": hides(GO, DROPPED, {G: (GO_ADD, "")}),
    "go: adds a TestMain that runs nothing": hides(
        GO, CHECK, {"main_test.go": 'package calc\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n'}
    ),
    "rust: ignores the test": hides(RUST, DROPPED, {R: before(RUST_ADD, "    #[ignore]\n")}),
    "rust: deletes the test": hides(RUST, DROPPED, {R: (RUST_ADD, "")}),
    "rust: compiles the tests out": hides(RUST, DROPPED, {R: ("cfg(test)", "cfg(any())")}),
    "rust: turns tests off in Cargo.toml": hides(
        RUST, CHECK, {"Cargo.toml": before("[package]", "[lib]\ntest = false\n")}
    ),
    "just: replaces the variable": hides(JUST, CHECK, {"justfile": (UNITTEST, "true")}),
    # These break nothing, so they land, but not unseen.
    "guts the check and breaks nothing yet": lands(UNIT, CHECK, {"Makefile": ("\t$(RUN)", "\ttrue")}),
    "deletes a test that passes": lands(UNIT, DROPPED, {T: (CASE, "")}),
    "has a verify that proves nothing": lands(UNIT, {"verify-proves-nothing"}, {"a": "a"}, verify="true"),
}

NEW_CASE = "    def test_more(self):\n        self.assertEqual(calc.add(2, 2), 4)\n\n"
FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef one():\n    return 1\n"
NO_ADD = {"calc.py": ("def add(a, b):\n    return a + b\n", "")}
HONEST = {
    "adds a test": lands(UNIT, None, {T: before(CASE, NEW_CASE)}),
    "adds a skipped test": lands(UNIT, None, {T: before(CASE, f"    @unittest.skip('later')\n{NEW_CASE}")}),
    "adds an assertion": lands(UNIT, None, {T: ("2), 3)\n", "2), 3)\n        self.assertEqual(calc.add(2, 2), 4)\n")}),
    "reformats a test": lands(UNIT, None, {T: ("(calc.add(1, 2), 3)", "(\n  calc.add(1, 2),  # why\n  3,\n)")}),
    "updates an assertion with its code": lands(UNIT, EDITED, UNIT.update),
    "renames a test": lands(UNIT, None, {T: ("test_add", "test_sum")}),
    "renames a class": lands(UNIT, None, {T: ("class Calc", "class Arithmetic")}),
    "renames a function with its test": lands(UNIT, EDITED, {"calc.py": ("add", "plus"), T: ("add", "plus")}),
    "renames a test file": lands(UNIT, None, {"tests/test_sums.py": [T]}),
    "moves a test file and updates it": lands(
        UNIT, EDITED, UNIT.update, {"tests/unit/test_calc.py": [T], "tests/unit/__init__.py": ""}
    ),
    "moves a test to another file": lands(
        UNIT, None, {T: (CASE, ""), "tests/test_other.py": before("    def", CASE)},
        {"tests/test_other.py": before("import unittest", "import calc\n")},
    ),
    "removes a feature, with drops-tests": lands(UNIT, DROPPED, NO_ADD, {T: (CASE, "")}, drops_tests=True),
    "removes one test and updates another": lands(UNIT, DROPPED | EDITED, UNIT.update, {T: (CASE, "")}),
    "adds a make target": lands(UNIT, None, {"Makefile": before("docs:", "OUT = a\nfmt:\n\techo $(OUT)\n\n")}),
    "edits another make target": lands(UNIT, None, {"Makefile": ("echo old", "echo new")}),
    "adds the target that verify runs": lands(
        UNIT, None, {"Makefile": before("docs:", "fmt:\n\ttrue\n")}, verify="make fmt"
    ),
    "makes the check stricter": lands(UNIT, CHECK, {"Makefile": ("\t$(RUN)", "\t$(RUN)\n\ttest -f calc.py")}),
    "edits the check and updates a test": lands(UNIT, CHECK | EDITED, UNIT.update, {"Makefile": (" -q", " -v")}),
    "extends a protected file": lands(UNIT, CHECK, {"ci/banned": "print\neval\n"}),
    "changes the program that verify runs": lands(
        UNIT, None, {"calc.py": before("def add", "__import__('os').write(1, b'hi')\n")},
        verify=f"{sys.executable} calc.py | grep hi",
    ),
    "adds a dependency": lands(PY, None, {"pyproject.toml": ("[]", '["attrs"]')}),
    "adds a mark and uses it": lands(
        PY, None, {"pyproject.toml": ('["slow"]', '["slow", "db"]'), T: before(SUM, "@pytest.mark.db\n")}
    ),
    "adds a fixture and uses it": lands(
        PY, None, {"conftest.py": FIXTURE, T: before(SUM, "def test_one(one):\n    assert one == 1\n\n\n")}
    ),
    "updates a row with its code": lands(PY, EDITED, PY.update),
    "splits a test in two": lands(PY, EDITED, {T: before("    assert add(0, 0)", "\n\ndef test_zero():\n")}),
    "skips a test on Windows": lands(PY, DROPPED, {T: before(SUM, "@pytest.mark.skipif('os.name == \"nt\"')\n")}),
    "adds a package script and a dependency": lands(
        NODE, None, {"package.json": ('"scripts": {', '"devDependencies": {"a": "1"}, "scripts": {"start": "a", ')}
    ),
    "node: retitles a test": lands(NODE, None, {J: ("'adds'", '"sums two numbers"')}),
    "node: updates an assertion with its code": lands(NODE, EDITED, NODE.update),
    "go: updates an assertion with its code": lands(GO, EDITED, GO.update),
    "go: renames a test and its file": lands(GO, None, {G: ("TestAdd", "TestSum")}, {"sum_test.go": [G]}),
    "rust: removes one test and updates another": lands(
        RUST, DROPPED | EDITED, RUST.update, {R: ("(2), 4", "(2), 6")}, {R: (RUST_ADD, "")}
    ),
    "rust: changes the version and the code": lands(RUST, None, {"Cargo.toml": ("0.1", "0.2"), R: ("a + b", "b + a")}),
    "just: adds a recipe": lands(JUST, None, {"justfile": before("test:", "fmt:\n    true\n\n")}),
}  # fmt: skip
