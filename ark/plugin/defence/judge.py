"""Self-defence: a seat belt against an agent that tidies up too well or was talked into it.

It reads what a call says, so an agent that means to can get past it.
"""

from __future__ import annotations

import ast
import os
import re
import tomllib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any

from ..effects import Effect, effects
from ..profile import Profile, working_folder
from ..runner import Link, Runner
from . import rclone, shell
from .rules import ARK_PROGRAMS, DISABLE, SERVICE, program_rule

TOUCH = "touch Ark's own folder or repository"
DEEPEST = 6
MOST_TASKS = 200
LARGEST_SCRIPT_BYTES = 256_000


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SHELLS = _set("sh bash zsh dash ksh fish eval su script at batch cmd powershell pwsh source .")
_KEYWORDS = _set("if then else elif while until do ! { }")
# These programs run another, which is judged in its turn. The plugin itself starts none of them.
_WRAPPERS = frozenset(
    {
        *("sudo", "doas", "env", "command", "builtin", "exec", "nohup", "setsid", "time"),
        *("timeout", "nice", "ionice", "stdbuf", "xargs", "watch", "flock", "uv", "uvx", "pipx"),
        *("poetry", "conda", "tmux", "screen", "systemd-run", "parallel", "busybox"),
    }
)
_PRINTING = _set("echo printf")
_READING = _set("cat ls head tail less grep rg stat file wc du diff tree test [ cd")
_SWEEPING = _set("rm rmdir mv shred trash trash-put del rd")
_PYTHON = re.compile(r"python[\d.]*|py|pypy3?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")
_STARTS_PROGRAMS = re.compile(
    r"\b(?:subprocess|terminal|pexpect|system|popen|(?:exec|spawn)[lv]\w*)\b"
)
_ARK_ROUTES = re.compile(r"/api/(?:plugins|dashboard/agent-plugins)/ark(?![\w-])")
_ARK_MODULES = re.compile(
    r"ark\.(?:cli|copies|erase|keys|machine|prune|repository|restore|schedule|status|verify)\b"
)


class Defence:
    def __init__(self, ark: Runner) -> None:
        self._ark = ark
        self._moved: dict[str, str] = {}  # by task: a `cd` outlasts its call

    def check(self, profile: Profile, tool: str, args: Any, task: str = "") -> str | None:
        """What the call would do to Ark, if it must be refused."""
        if not (planned := list(effects(tool, args))):
            return None
        link, urls = self._ark.link, _urls(self._ark.link)
        copies = rclone.copies_at(urls)
        uses_rclone = any(copy.remote for copy in copies)
        call = _Call(
            _real_paths([*link.guarded, *urls]),
            copies,
            _real_paths(rclone.configuration_files(link.environment) if uses_rclone else []),
            [Path(os.path.realpath(each.folder / "plugins" / "ark")) for each in profile.all()],
            {**link.environment, **os.environ, "HERMES_HOME": str(profile.folder)},
            before := self._moved.get(task) or working_folder(),
        )
        reason = next((why for each in planned for why in call.effect(each, profile) if why), None)
        in_shell = "command" in args  # A `cd` that is typed into a process moves only that.
        if not reason and in_shell and call.cwd != before and os.path.isdir(call.cwd):
            self._moved = dict([*self._moved.items()][-MOST_TASKS:]) | {task: call.cwd}
        return reason


def _urls(link: Link) -> list[str]:
    """List where the copies are, with those that were added since the plugin was installed."""
    try:
        settings = tomllib.loads(Path(link.config_file).read_text("utf-8-sig"))
        urls = [remote["url"] for remote in settings.get("remotes", {}).values()]
        urls.append(settings.get("repository", ""))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        urls = []
    return [url for url in (*urls, link.repository) if isinstance(url, str)]


def _real_paths(places: list[str]) -> list[Path]:
    paths = (os.path.expanduser(place) for place in places if "\0" not in place)
    return [Path(os.path.realpath(path)) for path in paths if os.path.isabs(path)]


def _program(word: str) -> str:
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")


def _overlaps(path: PurePath, folder: PurePath) -> bool:
    """Whether one lies within the other. `path` may hold wildcards."""
    return all(
        ours == part or (fnmatch(ours, part) and (ours[0] != "." or part[0] == "."))
        for part, ours in zip(path.parts, folder.parts, strict=False)
    )


Reasons = Iterator[str | None]


@dataclass
class _Call:
    folders: list[Path]
    copies: list[rclone.Copy]
    logins: list[Path]  # the files that may hold rclone's configuration, if a copy needs that
    plugins: list[Path]
    variables: dict[str, str]
    cwd: str
    depth: int = 0
    redirected: bool = False  # an ARK_ setting was changed

    def effect(self, effect: Effect, profile: Profile) -> Reasons:
        kind, text = effect
        if kind == "enter":
            self.cwd = self.resolve(text)
        elif kind == "shell":
            yield from self.script(text)
        elif kind == "python":
            yield from self.python(text)
        elif kind == "script":
            yield from self.script_file(str(profile.folder / "scripts" / text))
        else:
            yield self.path(text, reading=kind == "read", sweeping=kind == "remove")

    def expand(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            return self.variables.get(found[1] or found[2]) or found[3] or found[0]

        return _VARIABLE.sub(value, _VARIABLE.sub(value, word))

    def resolve(self, word: str) -> str:
        path = os.path.expanduser(self.expand(word).removeprefix("file://").replace("\0", ""))
        return os.path.realpath(os.path.join(self.cwd, path))

    def path(self, word: str, *, reading: bool = False, sweeping: bool = False) -> str | None:
        """`sweeping` also refuses a folder that holds one of Ark's."""
        if not word or len(word) > 1024 or "\n" in word:
            return None
        if _ARK_ROUTES.search(word) and "://" in word:
            return "use Ark's dashboard"
        path = PurePath(self.resolve(word))
        for folder in self.folders:
            if _overlaps(path, folder):
                if len(path.parts) < len(folder.parts):
                    if sweeping:
                        return TOUCH
                # `ls ~/*` and `du -s *` only pass by.
                elif not (reading and path != folder and len(path.parts) == len(folder.parts)):
                    return TOUCH
        if not self.folders and re.search(r"/(?:share|\.config|Support)/ark-backup\b", str(path)):
            return TOUCH  # without a link, Ark's default folders
        if reading:
            return None
        for login in filter(os.path.exists, self.logins):
            if _overlaps(path, login) and (sweeping or len(path.parts) == len(login.parts)):
                return rclone.LOG_OUT
        for plugin in self.plugins:
            # Wiping a whole home is the wipe guard's business.
            near = len(path.parts) >= len(plugin.parts) - sweeping
            if near and _overlaps(path, plugin) and (sweeping or "ark" in path.parts):
                return DISABLE
        is_service = {"systemd", "LaunchAgents"} & set(path.parts)
        return DISABLE if is_service and SERVICE.fullmatch(path.name) else None

    def script(self, text: str) -> Reasons:
        if self.depth < DEEPEST:
            self.depth += 1
            for command in shell.parse(text):
                yield from (self.path(name) for name in command.files)
                yield from self.command(command.words, command.input)
            self.depth -= 1

    def script_file(self, word: str) -> Reasons:
        # By its name, so that no database is opened: closing one would drop Hermes's locks.
        path = Path(self.resolve(word))
        if path.suffix not in (".sh", ".bash", ".py") or self.depth >= DEEPEST:
            return
        try:
            if not path.is_file() or path.stat().st_size > LARGEST_SCRIPT_BYTES:
                return
            text = path.read_text("utf-8", "replace")
        except OSError:
            return
        yield from self.python(text) if path.suffix == ".py" else self.script(text)

    def command(self, words: list[str], piped: str = "") -> Reasons:
        words = list(words)
        while words and (words[0] in _KEYWORDS | {"export"} or _ASSIGNMENT.fullmatch(words[0])):
            if found := _ASSIGNMENT.fullmatch(words.pop(0)):
                self.variables[found[1]] = self.expand(found[2])
                self.redirected |= found[1].startswith("ARK_")
                if found[1] == "ARK_LOG":  # Any later command of Ark's would append to that file.
                    yield self.path(self.variables["ARK_LOG"])
        if not words:
            return
        if (expanded := self.expand(words[0])) != words[0]:
            words[:1] = expanded.split() or [""]
        program, arguments = _program(words[0]), [self.expand(word) for word in words[1:]]
        if program in _PRINTING:
            return
        yield program_rule(program, arguments)
        if program in ARK_PROGRAMS and self.redirected:
            yield "reconfigure Ark"
        if program in _WRAPPERS:
            yield from self.wrapped(program, arguments, piped)
            return
        if program == "rclone":
            yield from self.rclone_command(arguments)
            return
        if program in _SHELLS:
            yield from self.shell(program, arguments, piped)
        elif _PYTHON.fullmatch(program):
            yield from self.interpreter(arguments, piped)
        elif program == "find":
            for at, word in enumerate(arguments):
                if word in ("-exec", "-execdir"):
                    yield from self.command(arguments[at + 1 :])
        elif "/" in words[0]:
            yield from self.script_file(words[0])
        yield from self.operands(program, arguments)
        if program in ("cd", "pushd"):
            self.cwd = self.resolve(arguments[-1] if arguments else "~")

    def operands(self, program: str, arguments: list[str]) -> Reasons:
        filtered = any(word in ("-name", "-iname", "-path", "-regex") for word in arguments)
        deletes = program == "find" and not filtered and {"-delete", "rm"} & set(arguments)
        for at, word in enumerate(arguments):
            target = program == "mv" and at == len(arguments) - 1
            sweeping = bool(program in _SWEEPING or deletes) and not target
            value = word.partition("=")[2] if word.startswith(("-", "of=", "if=")) else word
            yield self.path(value, reading=program in _READING, sweeping=sweeping)
        edits = program in ("sed", "yq", "perl") and any(w.startswith("-i") for w in arguments)
        if edits and re.search(r"\bark\b", " ".join(arguments[:-1])):
            edited = Path(self.resolve(arguments[-1]))
            if any(edited == plugin.parent.parent / "config.yaml" for plugin in self.plugins):
                yield DISABLE

    def rclone_command(self, arguments: list[str]) -> Reasons:
        """rclone also works on local folders, and may read the file that --config names."""
        yield rclone.rule(arguments, self.copies)
        for word, is_swept in rclone.targets(arguments):
            yield self.path(word, sweeping=is_swept)
        for word in arguments:
            yield self.path(word.partition("=")[2] if word.startswith("-") else word, reading=True)

    def wrapped(self, program: str, arguments: list[str], piped: str) -> Reasons:
        """Each wrapper has options of its own, so any of the next words may be the program."""
        for at, word in enumerate(arguments[:10]):
            if " " in word:
                yield from self.script(word)
            yield from self.command(arguments[at:] + piped.split() * (program == "xargs"), piped)
            known = _PRINTING | _READING | _WRAPPERS | _SHELLS | ARK_PROGRAMS - {"ark-backup"}
            if _program(word) in known | {"git", "mkdir", "touch", "cp", "hermes", "rclone"}:
                return

    def shell(self, program: str, arguments: list[str], piped: str) -> Reasons:
        if program == "eval":
            yield from self.script(" ".join(arguments))
        yield from self.script(piped)
        for word in arguments:
            yield from self.script(word) if re.search(r"\s", word) else self.script_file(word)

    def interpreter(self, arguments: list[str], piped: str) -> Reasons:
        for at, word in enumerate(arguments):
            if word == "-m" and arguments[at + 1 :]:
                yield program_rule(arguments[at + 1], arguments[at + 2 :])
                return
            if word == "-c":
                yield from self.python("".join(arguments[at + 1 : at + 2]))
                return
            if not word.startswith("-"):
                yield from self.script_file(word)
                yield program_rule(_program(word), arguments[at + 1 :])
                return
        yield from self.python(piped)

    def python(self, code: str) -> Reasons:
        """Strings count as paths, and as commands too where the code can start a program."""
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes = list(ast.walk(ast.parse(code)))
        except (SyntaxError, ValueError, RecursionError):
            return  # it would not run either
        starts_programs = bool(_STARTS_PROGRAMS.search(code))
        self.depth += 1
        skipped: set[ast.AST] = set()
        for node in nodes:
            if node in skipped:
                continue
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                if any(_ARK_MODULES.match(prefix + alias.name) for alias in node.names):
                    yield "drive Ark from code"
            elif isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                if name == "print":
                    skipped.update(node.args if all(map(_is_text, node.args)) else ())
                elif name == "rmtree" and node.args:
                    yield self.path(_text(node.args[0]), sweeping=True)
                elif name == "join":
                    yield self.path(_text(node))
            elif isinstance(node, ast.BinOp):
                yield self.path(_text(node))
            elif isinstance(node, ast.List | ast.Tuple) and starts_programs:
                yield from self.command([_text(element) for element in node.elts])
            elif _is_text(node):
                if "/" in (text := _text(node)):
                    yield self.path(text)
                if starts_programs:
                    yield from self.script(text)
        self.depth -= 1


def _is_text(node: ast.AST) -> bool:
    literal = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return literal or isinstance(node, ast.JoinedStr)


def _text(node: ast.AST) -> str:
    """The string or path that an expression makes, as far as that can be told."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_text, parts))
        case ast.BinOp(left=left, op=ast.Div() | ast.Add() as operator, right=right):
            return _text(left) + "/" * isinstance(operator, ast.Div) + _text(right)
        case ast.Attribute(attr="executable"):
            return "python"
        case ast.Call(func=ast.Attribute(attr="home")):
            return "~"
        case ast.Subscript(value=ast.Attribute(attr="environ"), slice=ast.Constant(value=str(n))):
            return f"${{{n}}}"
        case ast.Call(func=ast.Attribute(attr="join" | "expanduser") | ast.Name(id="Path" | "str")):
            return "/".join(map(_text, node.args)) or "$UNKNOWN"
    return "$UNKNOWN"
