// Lines that went and came.
import { query, useAnswer } from "./api.js";
import { Answer, Dim } from "./controls.js";
import { h } from "./react.js";
import { count, plain } from "./text.js";

const TONES = { "+": "good", "-": "bad" };

export const Lines = ({ lines, more = 0, isBrief }) =>
  h("div", { className: "ark-lines", "data-brief": isBrief },
    lines.map((line, at) =>
      h("div", { key: at, "data-tone": TONES[line[0]] },
        h("b", null, { "+": "+", "-": "−" }[line[0]]),
        h("span", null, plain(line.slice(1)) || " "))),
    more > 0 && h("div", null, h("b"), h(Dim, null, `and ${count(more, "more line")}`)));

const linesOf = (change) => (change?.lines.length ? h(Lines, change) : h(Dim, null, "There are no lines to show for this."));

/** All the lines of one change of the history. */
export function ChangeLines({ id }) {
  const [answer] = useAnswer(query("change", { id }));
  return h(Answer, { answer, label: "Reading the change", show: linesOf });
}

/** The history has only the names of plain files, so their lines come from two snapshots. */
export function FileLines({ piece, start, end, profile }) {
  const [answer] = useAnswer(query("diff", { piece, start, end, profile }));
  return h(Answer, { answer, label: "Comparing", show: ({ changes }) => linesOf(changes[0]) });
}
