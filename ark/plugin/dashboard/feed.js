// The changes by day, each under the time and the cause that it shares with its neighbours.
import { query, useAnswer } from "./api.js";
import { Change } from "./change.js";
import { Action, Actions, Answer, Button, Dim, Quiet, Select, Trouble, useDetails, useSome } from "./controls.js";
import { PIECES, grouped, title } from "./pieces.js";
import { Fragment, h, usePage, useState } from "./react.js";
import { clock, count, day, plain } from "./text.js";

const STEP = 20;
const WHO = { agent: "The agent", hermes: "Hermes", ark: "Ark", unknown: "Cause unknown" };
const DOING = {
  update: "in an update",
  migration: "in a migration",
  curator: "through its curator",
  pruning: "clearing out old chats",
  compaction: "shortening a long chat",
  restore: "in a restore",
  revert: "in a revert",
  undo: "in an undo",
};
const DAMAGED = { message: "Part of the history cannot be read, so changes may be missing here. Run: ark verify" };

function Cause({ cause }) {
  const { readChat } = usePage();
  const read = () => readChat({ id: cause.chat, profile: cause.profile, isCause: true });
  return h("span", null,
    h(cause.by === "unknown" ? Dim : "strong", null, WHO[cause.by]),
    DOING[cause.action] && `, ${DOING[cause.action]}`,
    cause.chat && h(Fragment, null, ", in ",
      h(Button, { look: "link", onClick: read }, cause.chat_title ? `“${plain(cause.chat_title)}”` : "this chat")),
    cause.tool && h(Dim, null, ` with its ${plain(cause.tool)} tool`));
}

/** The changes of one snapshot that have one cause. `unlisted` more did not fit into the answer. */
function Event({ version, changes, unlisted }) {
  const { preview } = usePage();
  const [some, more] = useSome(changes, 5);
  const [open, details] = useDetails();
  const { cause, id, parent } = changes[0];
  const isFirst = id && !parent;
  const ids = changes.filter((change) => change.revertible).map((change) => change.id);
  return h("section", { className: "ark-event" },
    h("header", null,
      h("time", { dateTime: version.time }, clock(version.time)),
      isFirst ? h("strong", null, "The first backup") : id ? h(Cause, { cause }) : h("strong", null, "An imported backup"),
      h(Actions, null,
        isFirst && details,
        cause.chat && h(Action, { look: "quiet", onClick: () => preview("revert", { chat: cause.chat }) }, "Revert all that this chat did…"),
        !isFirst && !cause.chat && ids.length > 1 && !unlisted &&
          h(Action, { look: "quiet", onClick: () => preview("revert", { changes: ids }) }, `Revert these ${ids.length}…`))),
    (open || !isFirst) &&
      h(Fragment, null,
        h("ul", null, some.map((change, at) => h(Change, { key: change.id ?? at, change, snapshot: version.snapshot }))),
        more || (unlisted > 0 && h("p", { className: "ark-dim" }, `And ${count(unlisted, "more change")}. The command that lists them all is `, h("code", null, "ark log --json")))));
}

function eventsOf(version) {
  const groups = grouped(version.changes, ({ cause }) => [cause.by, cause.action, cause.chat, cause.tool].join("\n"));
  return groups.map(([key, changes], at) => {
    const unlisted = at === groups.length - 1 ? version.total - version.changes.length : 0;
    return h(Event, { key: version.snapshot + key, version, changes, unlisted });
  });
}

/** A day ends where the user is, whatever the server's time zone. */
function endOf(date) {
  const end = new Date(`${date}T23:59:59`);
  return end.getFullYear() >= 1970 && end.getFullYear() < 9999 ? end.toISOString().replace(".000", "") : "";
}

export function Feed() {
  const { profile, stamp } = usePage();
  const [filter, setFilter] = useState({ piece: "", by: "", date: "", limit: STEP });
  const narrow = (part) => setFilter({ ...filter, ...part, limit: STEP });
  const { piece, by, date, limit } = filter;
  const [answer, isOld] = useAnswer(query("log", { profile, piece, by, until: endOf(date), limit }), undefined, stamp);
  const isFiltered = Boolean(piece || by || date);
  const show = ({ versions, more, complete }) =>
    h("div", { className: "ark-list", "aria-busy": isOld },
      !complete && h(Trouble, { error: DAMAGED }),
      !versions.length && h(Quiet, null, isFiltered ? "No change fits these filters." : "Ark has recorded no change in this profile yet."),
      grouped(versions, (version) => day(version.time)).map(([name, own]) =>
        h(Fragment, { key: name }, h("h3", { className: "ark-day" }, name), own.flatMap(eventsOf))),
      more && h(Button, { look: "link", disabled: isOld, onClick: () => setFilter({ ...filter, limit: limit * 2 }) }, "Show earlier changes"));
  return h(Fragment, null,
    h("div", { className: "ark-tools" },
      h(Select, { label: "What", value: piece, onChange: (value) => narrow({ piece: value }), options: [["", "Everything"], ...PIECES.map((name) => [name, title(name)])] }),
      h(Select, { label: "By", value: by, onChange: (value) => narrow({ by: value }), options: [["", "Anyone"], ...Object.entries(WHO)] }),
      h("label", { className: "ark-field" },
        h("span", null, "Jump to"),
        h("input", { type: "date", value: date, onChange: (event) => narrow({ date: event.target.value }) })),
      isFiltered && h(Button, { look: "link", onClick: () => narrow({ piece: "", by: "", date: "" }) }, "Clear")),
    h(Answer, { answer, label: "Reading the history", show }));
}
