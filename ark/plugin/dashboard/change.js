// One change in the feed: what happened in words, its lines, and its Revert button.
import { Action, Button, Dim, Row, Tag, useDetails, useSome } from "./controls.js";
import { ChangeLines, FileLines, Lines } from "./diff.js";
import { fileSelector, isOneThing, items, kindOf, noun } from "./pieces.js";
import { Fragment, h, usePage } from "./react.js";
import { capital, count, plain } from "./text.js";

const VERBS = { changed: "edited" };
const CHAT_VERBS = { added: "started", removed: "deleted", changed: "changed" };
const LEVELS = { alert: ["bad", "Alert"], notice: ["warn", "Notice"] };

export const markOf = (verb) =>
  ({ added: { icon: "added", tone: "good" }, removed: { icon: "removed", tone: "bad" } })[verb] ?? { icon: "changed" };

function Words({ change }) {
  const { piece, change: verb, name, files, lines } = change;
  const said = (piece === "sessions" ? CHAT_VERBS : VERBS)[verb] ?? plain(verb);
  if (files > 1) return h("span", null, `${items(files, piece)} ${said} in `, h("strong", null, `${plain(change.key)}/`));
  // The lines of a memory entry are its name.
  const isNamed = !isOneThing(piece) && !(piece === "memory" && lines.length);
  return h("span", null, `${capital(noun(piece))} ${said}`, isNamed && h(Fragment, null, ": ", h("strong", null, plain(name))));
}

/** An edited file goes back by a restore from the snapshot before, while that is kept. */
function EditedFile({ path, before, snapshot }) {
  const { profile, preview } = usePage();
  const [open, details] = useDetails();
  const piece = fileSelector(path);
  return h(Row, {
    icon: "file",
    buttons: h(Fragment, null, details, h(Action, { onClick: () => preview("restore", { piece, snapshot: before }) }, "Revert…")),
    below: open && h(FileLines, { piece, start: before, end: snapshot, profile }),
  }, plain(path));
}

function Files({ change, snapshot }) {
  const { snapshots } = usePage();
  const [some, more] = useSome(change.names, 10);
  const isEdit = change.change === "changed";
  const isKept = snapshots.some((each) => each.id === change.parent);
  const unnamed = change.files - change.names.length;
  return h(Fragment, null,
    h("ul", null, some.map((path) =>
      isEdit && isKept ? h(EditedFile, { key: path, path, before: change.parent, snapshot }) : h("li", { key: path }, plain(path)))),
    more || (unnamed > 0 && h(Dim, null, `and ${count(unnamed, "more file")}`)),
    isEdit && !isKept && h("p", { className: "ark-dim" }, "The backup from before this is no longer kept. Older versions may be under Backups."));
}

export function Change({ change, snapshot }) {
  const { preview, readChat } = usePage();
  const { id, piece, level, lines, detail } = change;
  const [open, details] = useDetails();
  const isLoss = change.change === "removed";
  const revert = () => preview("revert", { changes: [id] });
  const read = () => readChat({ id: change.key, change: change.revertible ? id : null, bringBack: isLoss && !change.reverted && revert });
  const look = piece === "sessions"
    ? id && h(Button, { look: "quiet", onClick: read }, "Read")
    : id && (kindOf(piece) || change.names.length > 0) && details;
  const whole = change.files ? h(Files, { change, snapshot }) : h(ChangeLines, { id });
  return h(Row, {
    ...markOf(change.change),
    buttons: h(Fragment, null, look, change.revertible && h(Action, { onClick: revert }, "Revert…")),
    below: open ? whole : lines.length > 0 && h(Lines, { ...change, isBrief: true }),
  },
    h("p", { className: "ark-row" },
      h(Words, { change }),
      detail && piece !== "secrets" && h(Dim, null, plain(detail)),
      level && h(Tag, { tone: LEVELS[level][0] }, LEVELS[level][1]),
      change.reverted && h(Tag, { tone: "good" }, "Taken back")));
}
