// What a restore, a revert or an undo would do.
import { Dim, Sentence, Tag, useSome } from "./controls.js";
import { Lines } from "./diff.js";
import { grouped, title, totals } from "./pieces.js";
import { Fragment, h, usePage } from "./react.js";
import { moment, plain } from "./text.js";

const MOST_LINES = 200;
// What takes something away comes first, where it cannot be scrolled past.
const ACTIONS = [
  ["remove", "Removes", "bad"],
  ["replace", "Changes", "warn"],
  ["restore", "Brings back", "good"],
  ["keep", "Leaves as it is now", "plain"],
];

function Entries({ label, tone, entries }) {
  const { profile } = usePage();
  const [some, more] = useSome(entries, tone === "plain" ? 3 : 10);
  return h("section", { className: "ark-step", "data-tone": tone },
    h("h3", null, `${label}: ${totals(entries)}`),
    h("ul", null, some.map(({ diff = [], ...entry }, at) =>
      h("li", { key: at },
        h("p", { className: "ark-row" },
          h("span", null, plain(entry.name)),
          h(Dim, null, [title(entry.piece), plain(entry.detail)].filter(Boolean).join(" · ")),
          entry.profile && entry.profile !== profile && h(Tag, null, `profile ${plain(entry.profile)}`)),
        diff.length > 0 && h(Lines, { lines: diff.slice(0, MOST_LINES), more: diff.length - MOST_LINES })))),
    more);
}

export function Conflicts({ conflicts, children }) {
  const [some, more] = useSome(conflicts, 5);
  const side = (label, text) => h("div", null, h(Dim, null, label), h("pre", null, plain(text) || "(nothing)"));
  return h("section", { className: "ark-step", "data-tone": "warn" },
    h("h3", null, "A later change touched the same place"),
    some.map((conflict, at) =>
      h("div", { key: at },
        h("p", null, plain([...new Set([conflict.name, conflict.part])].filter(Boolean).join(": "))),
        h("div", { className: "ark-sides" }, side("Earlier", conflict.earlier), side("Now", conflict.later)))),
    more,
    children);
}

export function Plan({ plan }) {
  const byAction = new Map(grouped(plan.entries, (entry) => entry.action));
  return h(Fragment, null,
    ACTIONS.map(([action, label, tone]) =>
      byAction.has(action) && h(Entries, { key: action, label, tone, entries: byAction.get(action) })),
    plan.notes.map((text, at) => h("p", { key: at }, h(Sentence, { text }))),
    plan.sources.slice(0, 3).map((source, at) =>
      h("p", { key: at, className: "ark-dim" }, `This uses what Ark saved on ${moment(source.time)}.`)));
}
