// The preview of a restore or an undo. Confirming sends the plan's id, so only this plan can run.
import { Bar, Button, Fragment, Quiet, Sentence, Tag, Trouble, ask, grouped, h, moment, plain, title, totals, useEffect, useRef, useSome, useState } from "./kit.js";

// What takes something away comes first, where it cannot be scrolled past.
const ACTIONS = [
  ["remove", "Removes", "bad"],
  ["replace", "Replaces", "warn"],
  ["restore", "Brings back", "good"],
  ["keep", "Leaves as now", "plain"],
];

function Entries({ label, tone, entries, profile }) {
  const [some, more] = useSome(entries, tone === "plain" ? 3 : 10);
  return h("section", { "data-tone": tone },
    h("h3", null, `${label}: ${totals(entries)}`),
    h("ul", null, some.map((entry, at) =>
      h("li", { key: at },
        h("span", { className: "ark-label" }, title(entry.piece)),
        h("span", { className: "ark-name" },
          plain(entry.name),
          entry.profile && entry.profile !== profile && h(Tag, null, `profile ${plain(entry.profile)}`)),
        entry.detail && h("small", { className: "ark-dim" }, plain(entry.detail))))),
    more);
}

function Plan({ plan, command, profile }) {
  const byAction = new Map(grouped(plan.entries, (entry) => entry.action));
  return h(Fragment, null,
    plan.empty &&
      h(Quiet, null, command === "undo"
        ? "Nothing of the last restore is left to undo. Confirm, and the next undo goes further back."
        : "There is nothing to restore."),
    ACTIONS.map(([action, label, tone]) =>
      byAction.has(action) && h(Entries, { key: action, label, tone, entries: byAction.get(action), profile })),
    plan.notes.map((text, at) => h("p", { key: at }, h(Sentence, { text }))),
    plan.sources.slice(0, 3).map((source, at) =>
      h("p", { key: at, className: "ark-dim" },
        "From ", h("code", null, source.snapshot.slice(0, 8)), ` of ${moment(source.time)}`,
        source.why ? `, ${plain(source.why)}.` : ".")));
}

export function Confirm({ request: { command, body }, profile, start, onClose }) {
  const dialog = useRef();
  const [answer, setAnswer] = useState(null);
  useEffect(() => {
    dialog.current.showModal();
    ask(command, body).then(setAnswer);
  }, []);
  const undo = command === "undo";
  const ready = answer?.plan && (undo || !answer.plan.empty);
  return h("dialog", { ref: dialog, className: "ark-dialog", "aria-labelledby": "ark-dialog-title", onClose },
    h("header", null,
      h("h2", { id: "ark-dialog-title" }, undo ? "Undo the last restore" : "Restore preview"),
      h("p", { className: "ark-dim" }, "Nothing has changed yet.")),
    h("div", { className: "ark-plan" },
      !answer && h(Bar, { label: "Making the plan" }),
      answer?.error && h(Trouble, { error: answer.error }),
      answer?.problems?.slice(0, 10).map((problem, at) => h(Trouble, { key: at, error: problem })),
      answer?.plan && h(Plan, { plan: answer.plan, command, profile })),
    h("footer", null,
      h("p", { className: "ark-dim" }, ready && (undo ? "Ark saves the present state first." : "Ark saves the present state first, so you can undo this.")),
      h("div", { className: "ark-actions" },
        h(Button, { ghost: true, onClick: onClose }, answer && !ready ? "Close" : "Cancel"),
        ready && h(Button, { onClick: () => start(command, { ...body, plan: answer.plan.id }) }, undo ? "Undo restore" : "Restore"))));
}
