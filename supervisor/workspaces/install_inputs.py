"""What the result of `install` depends on."""

import filecmp
import hashlib
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.folders import files_in, is_dependency_folder, leads_to_file_in, stamp

MANIFEST = re.compile(
    r"""(^|/)(
        package\.json | package-lock\.json | npm-shrinkwrap\.json | pnpm-(lock|workspace)\.yaml | \.pnpmfile\.[cm]js
        | \.npmrc | \.yarnrc(\.yml)? | \.yarn/.* | bun\.lockb | bunfig\.toml | deno\.jsonc? | patches/.* | [^/]*\.prisma
        | pyproject\.toml | setup\.(py|cfg) | (uv|poetry|pdm|pixi|mise|pylock[^/]*)\.toml | Pipfile | environment\.ya?ml
        | [^/]*(requirements|constraints)[^/]*\.(txt|in) | requirements(/.*)? | Cargo\.toml | rust-toolchain(\.toml)?
        | go\.(mod|sum|work) | Gemfile | [^/]*\.gemspec | \.bundle/config | composer\.json | mix\.exs | pom\.xml
        | [^/]*\.gradle(\.kts)? | libs\.versions\.toml | Package\.(swift|resolved) | pubspec\.yaml | Podfile
        | [^/]*\.[cf]sproj | packages\.lock\.json | [^/]*\.lock | \.gitmodules
        | \.(nvmrc|tool-versions|(node|python|ruby)-version)
    )$""",
    re.VERBOSE,
)
_RECIPES = {"make": ("Makefile", "GNUmakefile", "makefile"), "just": ("justfile", "Justfile")}
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_BUILT = re.compile(r"(^|/)(dist|build|lib|out|esm|cjs|target|gen|generated|\.next)$|\.(so|dylib|node|[cm]?js|ts)$")
_PROSE = re.compile(r"(?i)(^|/)(licen[cs]e|copying|notice|authors|readme|\.git)[^/]*$")
EVERYTHING = "."


class Inputs:
    """A worktree's files, as they are when this is made."""

    def __init__(self, worktree: Path) -> None:
        self.worktree = worktree
        self.versions, loose = listing(worktree)
        self.loose = {path: stamps_in(worktree / path) for path in loose}
        for file in (file for path in loose for file in files_in(worktree / path)):
            content = file.read_bytes() if leads_to_file_in(file, worktree) and os.access(file, os.R_OK) else b""
            self.versions[str(file.relative_to(worktree))] = hashlib.sha256(content).hexdigest()

    @property
    def has_dependencies(self) -> bool:
        return any(is_dependency_folder(self.worktree / path) for path in self.loose)

    def key(self, line: str, subfolder: str, environment: Mapping[str, str], underneath: str) -> str:
        """Covers the line, the manifests and lock files, the files that those name, and the tools' versions."""
        manifests = list(filter(MANIFEST.search, self.versions))
        named = set(self._named(line, subfolder))
        for manifest in (
            PurePosixPath(path) for path in manifests if path.endswith("package.json") and self._holds(path)
        ):
            named.update(self._named(_install_scripts(self.worktree / manifest), str(manifest.parent)))
        # A recipe or a script may name more, as a list of requirements does.
        for path in [path for path in named if not path.endswith(".json") and self._holds(path)]:
            if path.endswith((".sh", ".txt", ".in")):
                named.update(self._named((self.worktree / path).read_text(errors="replace"), subfolder))
        tools = [shutil.which(name, path=environment.get("PATH")) for name in ("node", "python3", "ruby")]
        facts = [line, subfolder, underneath, environment.get("NODE_ENV")]
        facts += [stamp(Path(tool).resolve()) for tool in tools if tool]
        return _digest([facts, {path: self.versions[path] for path in sorted({*manifests, *named})}])

    def digest(self, sources: Collection[str]) -> str:
        """Of the files that are among `sources`, or in a folder that is."""
        folders = tuple("" if source == EVERYTHING else f"{source}/" for source in sources)
        return _digest(sorted(item for item in self.versions.items() if f"{item[0]}/".startswith(folders)))

    def sources_of(self, roots: Iterable[str], files: Iterable[Path]) -> list[str]:
        """The project's own code that an install built from or copied, judging by what it made.

        Such a result is of one version of that code, and a check that got it for another would judge the wrong one.
        """
        if any(_BUILT.search(root) and not is_dependency_folder(self.worktree / root) for root in roots):
            return [EVERYTHING]
        by_name = defaultdict(list)
        for path in self.versions:
            if not MANIFEST.search(path) and not _PROSE.search(path):
                by_name[PurePosixPath(path).name].append(path)
        copied = {path for file in files for path in by_name.get(file.name, ()) if self._is_copy(file, path)}
        return sorted({path.rpartition("/")[0] or path for path in copied})

    def _holds(self, path: str) -> bool:
        return leads_to_file_in(self.worktree / path, self.worktree)

    def _is_copy(self, file: Path, path: str) -> bool:
        original = self.worktree / path
        plain = file != original and all(one.is_file() and not one.is_symlink() for one in (file, original))
        return plain and file.stat().st_size > 0 and filecmp.cmp(file, original, shallow=False)

    def _named(self, script: str, folder: str) -> Iterator[str]:
        for word in re.findall(r"[\w./@+-]+", script):
            for name in _RECIPES.get(word, (word,)):
                if (path := os.path.normpath(PurePosixPath(folder, name))) in self.versions:
                    yield path


def listing(worktree: Path) -> tuple[dict[str, str], list[str]]:
    """The version of each tracked file; and the edited files and topmost untracked paths, ignored or not."""
    versions, loose = {}, []
    for entry in Git(worktree).paths("ls-files", "-z", "-t", "--stage", "--modified", "--others", "--directory"):
        about, _, path = entry[2:].partition("\t")
        if entry[0] == "?":
            loose.append(entry[2:].rstrip("/"))
        elif entry[0] == "C":
            loose += [] if about.startswith("160000") else [path]
        else:
            versions[path] = about
            if about.startswith("160000") and (worktree / path / ".git").exists():
                inner_versions, inner_loose = listing(worktree / path)
                versions |= {f"{path}/{inner}": version for inner, version in inner_versions.items()}
                loose += (f"{path}/{inner}" for inner in inner_loose)
    return versions, loose


def stamps_in(path: Path) -> list[str]:
    return [stamp(file) for file in files_in(path)]


def _install_scripts(manifest: Path) -> str:
    try:
        scripts = json.loads(manifest.read_bytes())["scripts"]
        return " ".join(scripts.get(name, "") for name in _INSTALL_SCRIPTS)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return ""  # The package manager will say what is wrong with it.


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]
