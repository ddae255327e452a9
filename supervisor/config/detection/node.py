"""JavaScript and TypeScript, with npm, pnpm, Yarn or Bun."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from graphlib import CycleError, TopologicalSorter
from typing import Any

from devspace.supervisor.config.detection.ci import Job, job_running
from devspace.supervisor.config.detection.project import Project, Proposal, chain, run_in, table, texts

MANIFESTS = ("package.json",)


@dataclass(frozen=True)
class _Manager:
    name: str
    locks: tuple[str, ...]
    locked: str
    """Installs from the lock, and fails if that is stale."""
    unlocked: str
    """Writes no lock, which every worker would otherwise submit."""
    everywhere: str = ""
    """Runs a script in each workspace that has it, dependencies first. Empty if it cannot."""

    def run(self, script: str) -> str:
        # `bun test` is Bun's own runner, not the script.
        return (
            f"{self.name} test" if script == "test" and self.name != "bun" else f"{self.name} run {shlex.quote(script)}"
        )


_MANAGERS = (
    _Manager("pnpm", ("pnpm-lock.yaml",), "install --frozen-lockfile", "install --no-lockfile", "pnpm -r run"),
    # In a workspace, Yarn 1 lets a stale lock through --frozen-lockfile.
    _Manager("yarn", ("yarn.lock",), "install --frozen-lockfile && yarn check --integrity", "install --no-lockfile"),
    _Manager("bun", ("bun.lock", "bun.lockb"), "install --frozen-lockfile", "install --no-save"),
    _Manager("npm", ("package-lock.json", "npm-shrinkwrap.json"), "ci", "install --no-package-lock"),
)
_YARN_2 = _Manager("yarn", ("yarn.lock",), "install --immutable", "install", "yarn workspaces foreach -At run")
_RUNS_TESTS = r"^(npm|pnpm|yarn|bun|npx|bunx|turbo)\b.* (test|vitest|jest|mocha)\b"
_BUILD_SCRIPT = re.compile(r"(build|compile|codegen|generate)(:.+)?")
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?)(?:/.*)?\.[cm]?[jt]sx?$|[._-](?:test|spec)\.[cm]?[jt]sx?$")
_OUTPUTS = ("dist", "build", "lib", "out")


class _Package:
    def __init__(self, project: Project) -> None:
        self.project, self.manifest = project, project.data("package.json")
        self.name = str(self.manifest.get("name", ""))
        self.scripts = {name: str(script) for name, script in table(self.manifest, "scripts").items()}
        kinds = ("dependencies", "devDependencies", "peerDependencies")
        self.needs = {name for kind in kinds for name in table(self.manifest, kind)}

    def members(self) -> list["_Package"]:
        return [_Package(self.project.at(folder)) for folder in member_folders(self.project)]

    def test_script(self) -> str:
        """One that ends by itself. `npm init` leaves one that always fails."""
        names = (name for name in ("test", "test:ci", "test:run", "test:unit", "tests") if self.scripts.get(name))
        unfit = re.compile(r"no test specified|--watch(All)?(?![=\w-]| false)|^echo [^&;|]*$")
        return next((name for name in names if not unfit.search(self.scripts[name])), "")

    def is_built(self) -> bool:
        """Whether importing it leads to a file that only a build makes."""
        entries = (
            entry.partition("*")[0] for entry in _leaves([self.manifest.get(key) for key in ("main", "exports")])
        )
        starts = [self.project.path(entry) for entry in entries]
        tracked = [self.project.path(name) for name in self.project.files]
        return "build" in self.scripts and not all(any(name.startswith(at) for name in tracked) for at in starts)

    def builds_for_tests(self) -> bool:
        own = " ".join(self.scripts.get(name, "") for name in ("pretest", self.test_script()))
        return bool(re.search(r"(run|run-s|pnpm|yarn) (build|prepare)(?!\S)", own))

    def tests_need_build(self) -> bool:
        if "build" not in self.scripts or self.builds_for_tests():
            return False
        # What `install` built is kept, and so would be stale for the next change.
        if any(
            re.search(r"(run|pnpm|yarn) build\b", self.scripts.get(name, "")) for name in ("prepare", "postinstall")
        ):
            return True
        files = self.project.files
        ignored = (line.strip("/ \r") for line in self.project.text(".gitignore").split("\n"))
        outputs = {*_OUTPUTS, *(name for name in ignored if name in re.split(r"[\s/'\"=>]+", self.scripts["build"]))}
        outputs -= {"", "node_modules", *(name.partition("/")[0] for name in files)}
        if outputs & set(re.split(r"[\s/'\"=]+", self.scripts.get(self.test_script(), ""))):
            return True
        # As in "dist/a", "../dist" and join(top, "dist").
        signs = [
            rf"['\"`]{name}/|\./{name}[/'\"`]|(?:join|resolve)\(.*['\"]{name}['\"]" for name in map(re.escape, outputs)
        ]
        if self.is_built():
            signs.append(rf"(?:from|require\(|import\()\s*['\"](?:[./]+|{re.escape(self.name)}(?:/[^'\"]*)?)['\"]")
        tests = map(self.project.text, filter(_TEST_FILE.search, files))
        return any(re.search(sign, text) for text in tests for sign in signs)


class _Workspace:
    """The package at which installs are made, with its members if it has any."""

    def __init__(self, package: _Package) -> None:
        self.top, self.members = package, package.members()
        for above in map(_Package, list(package.project.upwards())[1:]):
            members = above.members()
            if any(member.project.folder == package.project.folder for member in members):
                self.top, self.members = above, members
                break
        self.manager, self.doubts = _manager(self.top)

    def install(self) -> str:
        manager = self.manager
        return f"{manager.name} {manager.locked if self.top.project.has(*manager.locks) else manager.unlocked}"

    def in_each(self, script: str, packages: list[_Package]) -> str:
        if packages and self.manager.everywhere:
            return f"{self.manager.everywhere} {script}"
        folders = (self.top.project.way_to(one.project) for one in _in_order(packages))
        return chain(run_in(folder, self.manager.run(script)) for folder in folders)

    def build_for(self, package: _Package) -> str:
        """Builds the members that its tests would otherwise not find."""
        users = [package, *(self.members if package is self.top else ())]
        for user in users:
            users += (one for one in self.members if one.name in user.needs and one not in users)
        imported = {name for user in users for name in user.needs}
        wanted = [
            one
            for one in users
            if one in self.members and ((one.name in imported and one.is_built()) or one.tests_need_build())
        ]
        return self.manager.run("build") if wanted and "build" in self.top.scripts else self.in_each("build", wanted)


def propose(project: Project) -> Proposal:
    if not project.has("package.json"):
        return Proposal()
    package, job = _Package(project), job_running(project, _RUNS_TESTS)
    workspace = _Workspace(package)
    check, to_top = _check(package, workspace), project.way_to(workspace.top.project)
    doubts = [*workspace.doubts, *job.doubts]
    if not check:
        doubts.append(f"{project.path('package.json')} has no test script that ends by itself.")
    for one in (package, *(workspace.members if package is workspace.top else ())):
        if runner := re.search(r"playwright test|cypress run", one.scripts.get(one.test_script(), "")):
            doubts.append(f"`{runner[0]}` needs a browser, and maybe a server. devspace does not provide those.")
    return Proposal(run_in(to_top, workspace.install()), _setup(package, workspace, job), check, doubts=tuple(doubts))


def _check(package: _Package, workspace: _Workspace) -> str:
    if script := package.test_script():
        tested, check = [package], workspace.manager.run(script)
    else:
        tested = [one for one in workspace.members if package is workspace.top and one.test_script() == "test"]
        check = workspace.in_each("test", tested)
    if not check and workspace.manager.name == "bun" and any(map(_TEST_FILE.search, package.project.files)):
        return "bun test"
    watches = any("react-scripts test" in one.scripts.get("test", "") for one in tested)
    return f"export CI=true && {check}" if watches else check


def _setup(package: _Package, workspace: _Workspace, job: Job) -> str:
    manager = workspace.manager
    if package is workspace.top and package.builds_for_tests():
        return ""
    named = (word for words in job.before if words[0] == manager.name for word in words[1:])
    if builds := [word for word in named if _BUILD_SCRIPT.fullmatch(word) and word in package.scripts]:
        return chain(map(manager.run, builds))
    members = run_in(package.project.way_to(workspace.top.project), workspace.build_for(package))
    return chain([members, manager.run("build") if package.tests_need_build() else ""])


def _manager(top: _Package) -> tuple[_Manager, list[str]]:
    project, (declared, _, version) = top.project, str(top.manifest.get("packageManager", "")).partition("@")
    locked = [manager for manager in _MANAGERS if project.has(*manager.locks)]
    if not declared and project.has("pnpm-workspace.yaml"):
        declared = "pnpm"
    if not declared and len(locked) > 1:
        declared = "".join(job_running(project, _RUNS_TESTS).test[:1])
    chosen = [manager for manager in _MANAGERS if manager.name == declared]
    manager, doubts = next(iter(chosen or locked), _MANAGERS[-1]), []
    if len(locked) > 1 and not chosen:
        doubts.append(f"There are lock files of {' and '.join(one.name for one in locked)}. {manager.name} is a guess.")
    modern = project.has(".yarnrc.yml") or "__metadata:" in project.text("yarn.lock") or version[:2] not in ("", "1.")
    return _YARN_2 if manager.name == "yarn" and modern else manager, doubts


def member_folders(project: Project) -> list[str]:
    listed = project.data("package.json").get("workspaces")
    patterns = texts((project.data("pnpm-workspace.yaml") or table(listed)).get("packages", listed))
    return [folder for folder in project.folders_with("package.json") if _is_listed(folder, patterns)]


def _is_listed(folder: str, patterns: list[str]) -> bool:
    def matches(pattern: str) -> bool:
        pattern = pattern.removeprefix("./").rstrip("/")
        return fnmatch(folder, pattern) and ("**" in pattern or pattern.count("/") == folder.count("/"))

    return any(map(matches, patterns)) and not any(matches(one[1:]) for one in patterns if one.startswith("!"))


def _in_order(packages: list[_Package]) -> list[_Package]:
    """Dependencies first."""
    graph = {one: [other for other in packages if other.name in one.needs] for one in packages}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        return packages


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
