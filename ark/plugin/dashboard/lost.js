// Everything that went missing and has not come back.
import { Action, Ago, Answer, Button, Dim, Quiet, Row, useDetails, useSome } from "./controls.js";
import { ChangeLines } from "./diff.js";
import { kindOf, noun } from "./pieces.js";
import { Fragment, h, usePage } from "./react.js";
import { capital, plain } from "./text.js";

function Loss({ loss }) {
  const { preview, readChat } = usePage();
  const [open, details] = useDetails();
  const look = loss.piece === "sessions"
    ? h(Button, { look: "quiet", onClick: () => readChat({ id: loss.key, change: loss.change, bringBack }) }, "Read")
    : kindOf(loss.piece) && !loss.text && details;
  function bringBack() {
    if (loss.piece === "profiles") preview("restore", { piece: loss.restore }, true);
    else preview("revert", { changes: [loss.change] }, true);
  }
  return h(Row, {
    icon: "removed",
    tone: "bad",
    buttons: h(Fragment, null, look, h(Action, { onClick: bringBack }, "Bring back…")),
    below: open && h(ChangeLines, { id: loss.change }),
  },
    h("p", null, plain(loss.text ?? loss.name)),
    h("p", null, h(Dim, null, `${capital(noun(loss.piece))}, ${loss.how === "before" ? "overwritten" : plain(loss.how)} `), h(Ago, { time: loss.time })));
}

export function Lost({ lost, check }) {
  const [some, more] = useSome(lost.lost ?? [], 20);
  const none = !check ? "Ark is still checking." : check.error ? "Nothing was missing at the last backup. Ark could not record what happened since." : "Nothing is missing.";
  return h(Answer, {
    answer: lost,
    show: () => some.length
      ? h("div", { className: "ark-list" }, h("ul", null, some.map((loss) => h(Loss, { key: loss.change, loss }))), more)
      : h(Quiet, null, none),
  });
}
