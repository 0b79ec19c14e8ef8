// How the live home differs from one backup, piece by piece.
import { query, useAnswer } from "./api.js";
import { markOf } from "./change.js";
import { Action, Actions, Answer, Dim, Quiet, Row, Trouble, useDetails, useSome } from "./controls.js";
import { Lines } from "./diff.js";
import { isOneThing, items, kindOf, title } from "./pieces.js";
import { h, usePage } from "./react.js";
import { count, plain } from "./text.js";

function Difference({ change }) {
  const [open, details] = useDetails();
  return h(Row, { ...markOf(change.change), buttons: change.lines.length > 0 && details, below: open && h(Lines, change) },
    h("p", { className: "ark-row" },
      h("span", null, plain(change.name)),
      h(Dim, null, [change.change, change.piece !== "secrets" && plain(change.detail)].filter(Boolean).join(" · "))));
}

function Piece({ piece, changes, total, snapshot }) {
  const { profile, preview } = usePage();
  const [some, more] = useSome(changes, 5);
  // An exact restore also takes back edits. For chats it would replace the whole database.
  const exact = piece !== "sessions";
  const restore = () => preview("restore", { piece: `${profile}/${piece}`, snapshot, exact });
  const unlisted = total - changes.length;
  return h("section", { className: "ark-event", "aria-label": title(piece) },
    h("header", null,
      h("strong", null, title(piece)),
      !isOneThing(piece) && h(Dim, null, items(total, piece)),
      kindOf(piece) && !kindOf(piece).credentials &&
        h(Actions, null, h(Action, { onClick: restore }, exact ? "Put back as it was…" : "Bring back what is missing…"))),
    h("ul", null, some.map((change, at) => h(Difference, { key: at, change }))),
    more || (unlisted > 0 && h("p", { className: "ark-dim" }, `And ${count(unlisted, "more change")}.`)));
}

export function Comparison({ snapshot }) {
  const { profile, stamp } = usePage();
  const [answer, isOld] = useAnswer(query("diff", { start: snapshot, profile }), undefined, stamp);
  const show = ({ changes, totals = {}, problems }) =>
    h("div", { className: "ark-list", "aria-busy": isOld },
      problems.slice(0, 5).map((problem, at) => h(Trouble, { key: at, error: problem })),
      !changes.length && h(Quiet, null, "Nothing in this profile has changed since."),
      Object.entries(totals).map(([piece, total]) =>
        h(Piece, { key: piece, piece, total, snapshot, changes: changes.filter((change) => change.piece === piece) })));
  return h(Answer, { answer, label: "Comparing", show });
}
