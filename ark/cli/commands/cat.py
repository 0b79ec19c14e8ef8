"""`ark cat`."""

from __future__ import annotations

import base64
import sys
from collections.abc import Callable, Iterator

import click

from ark import disk, text
from ark.cli.commands.completion import complete_piece
from ark.cli.common import Run, command, profile_option, reveal_option
from ark.content.extract import extract
from ark.errors import UsageError
from ark.hermes import layout
from ark.hermes.kinds.base import is_unparsable
from ark.hermes.kinds.files import FileKind, NodeKind
from ark.hermes.kinds.sessions import SESSIONS, title_of
from ark.hermes.layout import holds_credentials
from ark.hermes.selector import Selector, parse_selector, restore_command
from ark.hermes.yamlfile import masked_lines
from ark.history.browse import items_in, node_in, view_holding
from ark.history.items import item_arguments
from ark.repository.model import Node, join, profile_of, show
from ark.repository.view import View
from ark.text import text_lines


@command("cat", reads=True)
@click.argument("piece", shell_complete=complete_piece)
@click.argument("snapshot", required=False)
@profile_option
@reveal_option
def cat_command(
    run: Run, piece: str, snapshot: str | None, profile: str | None, reveal: bool
) -> None:
    """Print a piece, an item or a file as it was saved."""
    chosen = parse_selector(piece, run.config.home, profile)
    kind, out = chosen.kind, run.out
    if kind is SESSIONS and chosen.name:
        _cat_chat(run, chosen, snapshot, reveal=reveal)
        return
    view = view_holding(run.history(), run.config.home, chosen, snapshot)
    if chosen.what == "file" or (kind and kind.single):
        _cat_file(run, view, chosen.places()[0], reveal=reveal)
        return
    if isinstance(kind, FileKind) and chosen.name:
        _cat_file(run, view, items_in(view, chosen)[0].place, reveal=reveal)
        return
    is_long = isinstance(kind, NodeKind) or kind is SESSIONS
    if not kind or (kind.folder_items and not kind.main_file) or (is_long and not chosen.name):
        raise UsageError(f"{chosen} is many things. `ark ls {piece}` lists them; name one.")
    items = items_in(view, chosen)
    if kind.main_file:
        _cat_file(run, view, join(items[0].place, kind.main_file), reveal=reveal)
        return
    lines: list[str] = []
    for earlier, item in zip([None, *items], items, strict=False):
        lines += kind.heading(item, earlier)
        if is_unparsable(item):
            lines.append(f"(It does not parse. To see it: ark cat file:{item.place})")
        else:
            lines += kind.lines(item, view, reveal=reveal)
    for line in lines:
        out.line(line)
    out.result({"snapshot": view.snapshot.id, "text": "".join(f"{line}\n" for line in lines)})


def _cat_chat(run: Run, chosen: Selector, snapshot: str | None, *, reveal: bool) -> None:
    from ark.cli.render.transcript import transcript_lines
    from ark.hermes.chat_rows import role_and_text
    from ark.hermes.redaction import Redactor
    from ark.hermes.transcript import said_in
    from ark.history.chat_lookup import find_chat

    out, chat = run.out, find_chat(run.history(), run.config.home, chosen, snapshot)
    redactor = Redactor(chat.view, profile_of(chosen.piece))
    hide: Callable[[str], str] = str if reveal else redactor
    item, messages = chat.item, [said_in(row, hide) for row in chat.rows]
    title = hide(title_of(item))
    out.line((title or "Untitled", "bold"), (f"  {item.key}, {SESSIONS.summary(item)}", "dim"))
    if chat.removal:
        when = text.local_time(chat.removal.time)
        command = restore_command(*item_arguments(chosen.piece, item))
        out.suggest(f"The backup of {when} found it deleted. To bring it back: ", command)
    for cut in chat.cuts:
        out.suggest("It had lost messages before. To see those: ", f"ark show {cut.short_id}")
    out.line()
    for line in transcript_lines(messages):
        out.line(line)
    if out.as_json:
        # Programs parse `text`, so it has each role and just what Hermes stored, with none hidden.
        stored = map(role_and_text, chat.rows)
        lines = (line for role, said in stored for line in (f"[{role}]", *said.splitlines(), ""))
        out.result(
            {"snapshot": chat.snapshot, "text": "".join(f"{line}\n" for line in lines)},
            {"id": item.key, "title": title or None, "deleted": chat.removal is not None},
            {"messages": [said.as_json() for said in messages]},
        )
    if redactor.has_hidden and not out.as_json:
        out.warn("Its credentials are hidden. --reveal prints the chat as it is.")


def _contents(run: Run, view: View, node: Node) -> Iterator[bytes]:
    if node.kind != "database":
        yield from map(view.repository.chunks.read, node.chunks)
        return
    with disk.scratch_folder(run.config.folder.scratch) as folder:
        path = folder / "file"
        with run.out.progress() as progress:
            result = extract(view.repository, {str(path): node}, progress)
        for error in result.failed.values():
            raise error
        run.out.warn(*result.warnings.values())
        path.chmod(0o600)
        with path.open("rb") as file:
            while block := file.read(2**20):
                yield block


def _cat_file(run: Run, view: View, place: str, *, reveal: bool) -> None:
    """A pipe gets the file's very bytes. A terminal gets text in which nothing takes effect."""
    out, node = run.out, node_in(view, place).content
    if node.kind in ("folder", "link"):
        what = f"a link to {node.target}" if node.target else f"a folder; try: ark ls file:{place}"
        raise UsageError(f"{show(place)} is {what}")
    if holds_credentials(place) and not reveal:
        raise UsageError(f"{show(place)} holds credentials. To print it, add --reveal.")
    blocks = _contents(run, view, node)
    if layout.is_config(place) and not reveal:
        data = b"".join(blocks)
        lines = masked_lines(data)
        hidden = lines != text_lines(data)
        if hidden:
            out.warn("Its credentials are hidden. --reveal prints the file as it is.")
        blocks = iter(["".join(f"{line}\n" for line in lines).encode() if hidden else data])
    if out.as_json:
        data = b"".join(blocks)
        try:
            out.result({"snapshot": view.snapshot.id, "text": data.decode()})
        except UnicodeDecodeError:
            out.result({"snapshot": view.snapshot.id, "base64": base64.b64encode(data).decode()})
    elif sys.stdout.isatty():
        if node.kind == "database" or node.size > 16 * 2**20:
            advice = "Send it to a file with >."
            raise UsageError(f"{show(place)} is too large for a terminal. {advice}")
        for line in text_lines(b"".join(blocks)):
            out.line(line)
    else:
        sys.stdout.buffer.writelines(blocks)
