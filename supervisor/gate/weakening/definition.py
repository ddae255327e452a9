"""Follows a command through the target's scripts, recipes and package scripts, to all that defines it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from devspace.supervisor.config.detection.project import table
from devspace.supervisor.gate.weakening.frameworks import language_of
from devspace.supervisor.gate.weakening.settings import decode
from devspace.supervisor.gate.weakening.trees import Tree
from devspace.supervisor.system.shell import SHELLS, simple_commands

_RECIPE_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile", ".justfile")}
_FOR_EVERY_RECIPE = (
    *("$SHELL", "$.SHELLFLAGS", "$MAKEFLAGS", "$PATH", "$PYTEST_ADDOPTS", "$NODE_OPTIONS", "$GOFLAGS"),
    *(".IGNORE", ".ONESHELL", "set", "include", "import"),
)
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_SCRIPT_RUNNERS = ("run-s", "run-p", "npm-run-all", "concurrently", "turbo", "lerna", "nx")
_LAUNCHERS = ("uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "npx", "bunx", "c8", "nyc", "coverage", "dotenv")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|deno|ruby|perl")
_OTHER_PACKAGES = re.compile(r"-r|-F|-ws?|--(recursive|filter|workspaces?)(=.*)?|workspaces?")
_TOOLING = re.compile(r"(?<![a-z])(run)?(tests?|checks?|verify|ci|lint|specs?|e2e|smoke)(?![a-z])", re.IGNORECASE)
_BUILDS = re.compile(r"(build|compile|bundle|generate|codegen|install|deps|setup|sync|clean|venv)(?![a-z])|.*[./%$]")
"""These make the product, so they change with it and are no part of the check."""
_SETTINGS_OPTIONS = ("-c", "--config", "--config-file", "--rcfile")
_PIECE = re.compile(
    r"^(?:(?:export |override )*define (?P<defined>\S+).*\n(?:.*\n)*?endef.*\n"
    r"|(?:\[.*\]\n)*(?P<head>[^\s#](?:\\\r?\n|.)*)\n"
    r"(?P<body>(?:(?:(?:#.*|if\w*\b[^:\n]*|else\b.*|endif|[ \t\r]*)\n)*[ \t]+\S(?:\\\r?\n|.)*\n(?:endif\n)*)*))",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"(?:export |override )*([\w.-]+)\s*(?:[:?+!]{0,2}=)\s*(.*)", re.DOTALL)
_RULE = re.compile(r"@?([^:]+?)\s*::?(?!=)([^;]*);?(.*)", re.DOTALL)
_REFERENCE = re.compile(r"\$[({](?:call )?([\w.-]+)[^(){}]*[)}]|\{\{\s*([\w-]+)\s*\}\}")


@dataclass(frozen=True)
class Piece:
    """A rule, a variable or a directive of a Makefile or a justfile."""

    names: tuple[str, ...]
    """A rule's targets, `$NAME` for a variable, and the first word of anything else."""
    start: int
    end: int
    value: str = ""
    """A recipe's lines, a variable's value or a directive's arguments."""
    needs: tuple[str, ...] = ()
    is_rule: bool = False


def read_recipes(text: str, is_just: bool) -> list[Piece]:
    pieces = []
    for found in _PIECE.finditer(text if text.endswith("\n") else f"{text}\n"):
        head, span = re.sub(r"\\\r?\n", " ", found["head"] or "").strip(), found.span()
        first, _, rest = head.partition(" ")
        if found["defined"]:
            pieces.append(Piece((f"${found['defined']}",), *span, "\n".join(found[0].splitlines()[1:-1])))
        elif variable := _VARIABLE.match(head):
            pieces.append(Piece((f"${variable[1]}",), *span, variable[2].strip("\"'") if is_just else variable[2]))
        elif first not in ("set", "alias") and (rule := _RULE.match(head)):
            names = rule[1].split()[:1] if is_just else rule[1].split()
            recipe = re.sub(r"^\s*[@+-]*", "", f"{rule[3]}\n{found['body']}", flags=re.MULTILINE)
            needs = re.findall(r"[^\s()|&]+" if is_just else r"[^\s|]+", rule[2].partition("#")[0])
            pieces.append(Piece(tuple(names), *span, recipe, tuple(needs), is_rule=True))
        else:
            pieces.append(Piece((first.lstrip("-"),), *span, rest.strip("\"' ")))
    return pieces


class Definition:
    def __init__(self, target: Tree) -> None:
        self._target = target
        self.files: set[str] = set()
        """Each counts as a whole. One that the target lacks would be used instead of something else."""
        self.recipes: dict[str, set[str]] = defaultdict(set)
        """The names of the pieces that count, for each makefile or justfile."""
        self.scripts: dict[str, set[str]] = defaultdict(set)
        """The same for each package.json."""
        self._followed: dict[tuple[str, str], None] = {}
        self._is_verify = False

    @property
    def text(self) -> str:
        """Every command that was met."""
        return "\n".join(script for script, _ in self._followed)

    def add(self, command: str, folder: str, is_verify: bool = False) -> None:
        """A `verify` often runs the very program that its task changes, so its scripts count only by their names."""
        self._is_verify = is_verify
        self._follow(command, folder or ".")

    def _follow(self, script: str, folder: str) -> None:
        if (script, folder) in self._followed or len(self._followed) > 500:
            return
        self._followed[script, folder] = None
        # Whether a `cd` lasts depends on subshells and recipes' lines, so each folder so far is tried.
        folders = [folder]
        for command in simple_commands(script):
            if command.program in ("cd", "pushd") and len(folders) < 16:
                folders = list(dict.fromkeys([*folders, *(_join(at, command.words[-1]) for at in folders)]))
            else:
                for at in folders:
                    self._run(command.words, at)

    def _run(self, words: Sequence[str], folder: str) -> None:
        program, arguments = words[0].rpartition("/")[2], words[1:]
        plain = [word for word in arguments if not word.startswith("-")]
        for name in _values(arguments, *_SETTINGS_OPTIONS):
            if re.fullmatch(r"[\w./-]+\.(ini|cfg|toml|json|ya?ml|[cm]?[jt]s)", name) and "pyproject" not in name:
                self.files.add(_join(folder, name))
        if program in _RECIPE_FILES:
            self._recipes(program, arguments, folder)
        elif program in _MANAGERS or program in _SCRIPT_RUNNERS:
            self._package(program, arguments, folder)
        elif program in _LAUNCHERS:
            # Which of its options take a value is not known, so the command may begin at any word.
            for index, word in enumerate(arguments):
                if word in plain and word not in _LAUNCHERS and not word.endswith(".py"):
                    self._run(arguments[index:], folder)
                elif word.endswith(".py") and "pytest" not in arguments:
                    self._script(_join(folder, word))
        elif _INTERPRETER.fullmatch(program) and (modules := _values(arguments, "-m")):
            module = _join(folder, modules[0].replace(".", "/"))
            if modules[0] in ("pytest", "unittest"):
                self.files |= {f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py"}
            else:
                self._script(f"{module}.py")
        elif program in (*SHELLS, ".", "source") or _INTERPRETER.fullmatch(program):
            for word in plain[:1]:
                self._script(_join(folder, word), program in (*SHELLS, ".", "source"))
        elif "/" in words[0]:
            self._script(_join(folder, words[0]))

    def _script(self, path: str, is_shell: bool = False) -> None:
        if "$" in path:
            # As in "$(dirname "$0")/lint.sh".
            tail = "/" + re.split(r"\$[^/]*/", path)[-1]
            for known in [known for known in self._target.entries if f"/{known}".endswith(tail)][:3]:
                if "$" not in known:
                    self._script(known, is_shell)
            return
        if language_of(path) or (text := self._target.text(path)) is None:
            return
        is_shell = is_shell or path.endswith(".sh") or bool(re.match(r"#!.*\b(ba|da|z|k)?sh\b", text))
        is_tooling = _TOOLING.search(path)
        if is_tooling or (is_shell and not self._is_verify and not _BUILDS.match(_stem(path))):
            self.files.add(path)
            if is_shell:
                for folder in dict.fromkeys([".", posixpath.dirname(path) or ".", *(at for _, at in self._followed)]):
                    self._follow(text, folder)

    def _recipes(self, program: str, arguments: Sequence[str], folder: str) -> None:
        moves, named = _values(arguments, "-C", "--directory"), _values(arguments, "-f", "--file", "--justfile")
        folder = _join(folder, *moves)
        pieces: list[tuple[str, Piece]] = []
        for path in (_join(folder, name) for name in named or _RECIPE_FILES[program]):
            if pieces := list(self._read(path, folder, program == "just", set())):
                break
            self.files.add(path)
        if not pieces:
            self.files -= {_join(folder, name) for name in named or _RECIPE_FILES[program]}
            return
        values = {piece.names[0][1:]: piece.value for _, piece in pieces if piece.names[0].startswith("$")}
        values["MAKE"] = "make"
        rules = [name for _, piece in pieces if piece.is_rule for name in piece.names]
        goals = [word for word in arguments if re.fullmatch(r"[A-Za-z_][^=]*", word) and word not in (*moves, *named)]
        if not goals:
            default = values.get(".DEFAULT_GOAL") or next((name for name in rules if name[0] != "."), "")
            goals = [default.strip(), "$.DEFAULT_GOAL"]
            self.recipes[pieces[0][0]].add(FIRST_RULE)
        pending, seen = [*(goal for goal in goals if goal in rules or goal[:1] == "$"), *_FOR_EVERY_RECIPE], set()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            for _, piece in pieces:
                if name in piece.names and name not in _FOR_EVERY_RECIPE:
                    pending += [f"${made or just}" for made, just in _REFERENCE.findall(piece.value)]
                    needs = _expand(" ".join(piece.needs), values).split()
                    pending += [need for need in needs if not _BUILDS.match(need)]
                    if piece.is_rule:
                        self._follow(_expand(piece.value, values).replace("$$", "$"), folder)
        if program == "make":
            # Unless a target is phony, a file of that name makes it up to date.
            self.files |= {_join(folder, name) for name in seen & set(rules) if not _BUILDS.match(name)}
        for path, _ in pieces:
            self.recipes[path] |= seen

    def _read(self, path: str, folder: str, is_just: bool, seen: set[str]) -> Iterator[tuple[str, Piece]]:
        seen.add(path)
        for piece in read_recipes(self._target.text(path) or "", is_just):
            yield path, piece
            if piece.names[0] in ("include", "import") and not piece.is_rule:
                for included in (_join(folder, name) for name in piece.value.split()):
                    if included not in self._target.entries:
                        self.files.add(included)
                    elif included not in seen:
                        yield from self._read(included, folder, is_just, seen)

    def _package(self, program: str, arguments: Sequence[str], folder: str) -> None:
        folder = _join(folder, *_values(arguments, "--prefix", "--cwd", "--dir", "-C"))
        manifests = [_join(folder, "package.json")]
        if program in ("turbo", "lerna", "nx") or any(map(_OTHER_PACKAGES.fullmatch, arguments)):
            manifests += [path for path in self._target.entries if path.endswith("/package.json")]
            self._target.load(manifests)
        words = ["test" if word == "t" else re.sub(r"^(npm|pnpm|yarn):", "", word) for word in arguments]
        for manifest in manifests:
            scripts = table(decode(manifest, self._target.text(manifest)), "scripts")
            for name in scripts:
                if any(fnmatchcase(name, word) for word in words) and not _BUILDS.match(name):
                    for step in (f"pre{name}", name, f"post{name}"):
                        self.scripts[manifest].add(step)
                        self._follow(str(scripts.get(step, "")), posixpath.dirname(manifest) or ".")
        if program == "concurrently":
            for word in arguments:
                self._follow(word, folder)


FIRST_RULE = "the first rule"
"""Among a file's pieces, this says that the check names no goal, so their order counts too."""


def _join(folder: str, *names: str) -> str:
    return posixpath.normpath(posixpath.join(folder, *names))


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _values(arguments: Sequence[str], *options: str) -> list[str]:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [words[index + 1] for index, word in enumerate(words[:-1]) if word in options]


def _expand(text: str, values: dict[str, str]) -> str:
    for _ in range(5):
        text = _REFERENCE.sub(lambda found: values.get(found[1] or found[2], ""), text)[:100_000]
    return text
