// Searching every version of the brain, the chats and the files.
import { useAnswer } from "./api.js";
import { Action, Answer, Button, Dim, Quiet, Row, Tag, Trouble, useDetails } from "./controls.js";
import { ChangeLines } from "./diff.js";
import { FileText } from "./files.js";
import { fileSelector, isOneThing, kindOf, noun } from "./pieces.js";
import { Fragment, h, usePage, useState } from "./react.js";
import { capital, count, moment, plain } from "./text.js";

const STEP = 50;
const SKIPPED = {
  binary: "the inside of pictures and other binary files",
  raw: "what is compressed in binary files",
  credentials: "parts of keys and passwords",
  older_database: "older versions of large databases",
  older_chats: "earlier texts of messages that were edited in place",
  fork: "the history of another installation",
  other_home: "other homes",
};

export function SearchBox({ onSearch }) {
  const [text, setText] = useState("");
  function submit(event) {
    event.preventDefault();
    if (text.trim()) onSearch(text.trim());
  }
  return h("form", { className: "ark-search", role: "search", onSubmit: submit },
    h("input", {
      type: "search",
      value: text,
      maxLength: 1000,
      placeholder: "Search memory, chats and files",
      "aria-label": "Search everything",
      onChange: (event) => setText(event.target.value),
    }),
    h(Button, { type: "submit" }, "Search"));
}

/** The request that brings back this very hit, by its change or its key and never by its name. */
function returnOf({ change, key, piece, profile, path, snapshot }) {
  if (change) return ["revert", { changes: [change] }];
  if (!key) return ["restore", { piece: fileSelector(path), snapshot }];
  const { prefix } = kindOf(piece);
  if (prefix) return ["restore", { piece: `${profile}/${prefix}:${key}`, snapshot }];
  return ["restore", { piece: `${profile}/${piece}`, snapshot, ...(isOneThing(piece) ? { exact: true } : { match: key }) }];
}

function Marked({ excerpt, text }) {
  const pattern = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return excerpt.split(new RegExp(`(${pattern})`, "i")).map((part, at) => (at % 2 ? h("mark", { key: at }, plain(part)) : plain(part)));
}

function Hit({ hit, text }) {
  const { preview, readChat } = usePage();
  const [open, details] = useDetails();
  const isThere = hit.live && !hit.missing;
  const bringBack = !isThere && !hit.trashed && (() => preview(...returnOf(hit), true));
  const read = () => readChat({ id: hit.chat, change: hit.change, snapshot: hit.change || isThere ? "" : hit.snapshot, bringBack });
  const isNamed = !isOneThing(hit.piece) && hit.piece !== "memory";
  return h(Row, {
    icon: isThere ? "file" : "removed",
    tone: isThere ? "plain" : "bad",
    buttons: !hit.trashed && h(Fragment, null,
      hit.chat ? h(Button, { look: "quiet", onClick: read }, "Read") : !hit.credential && details,
      isThere && hit.added_by && h(Action, { onClick: () => preview("revert", { changes: [hit.added_by] }) }, "Take it out…"),
      bringBack && h(Action, { onClick: bringBack }, "Bring back…")),
    below: open && (hit.change ? h(ChangeLines, { id: hit.change }) : h(FileText, { path: hit.path, snapshot: hit.snapshot })),
  },
    h("p", { className: "ark-row" },
      h("span", null, capital(noun(hit.piece)), isNamed && h(Fragment, null, ": ", h("strong", null, plain(hit.name)))),
      !isThere && h(Tag, { tone: "bad" }, "No longer there"),
      h(Dim, null, hit.written ? moment(hit.written) : `saved ${moment(hit.time)}`)),
    h("p", null, h(Marked, { excerpt: hit.excerpt, text })),
    hit.trashed && h("p", { className: "ark-dim" }, "Only a backup in Ark's trash has this. To get that back, run ", h("code", null, plain(hit.command))));
}

export function Results({ text }) {
  const { profile, stamp } = usePage();
  const [limit, setLimit] = useState(STEP);
  const [answer, isOld] = useAnswer("find", { text, profile, limit }, stamp);
  const show = ({ matches, more, not_searched: skipped, problems }) =>
    h("div", { className: "ark-list", "aria-busy": isOld },
      h("h3", { className: "ark-day" }, `${more ? "The first " : ""}${count(matches.length, "result")} for “${plain(text)}”`),
      problems.slice(0, 5).map((problem, at) => h(Trouble, { key: at, error: problem })),
      !matches.length && h(Quiet, null, "Ark found nothing with those words, in that order."),
      h("ul", null, matches.map((hit) => h(Hit, { key: [hit.piece, hit.key, hit.path, hit.where].join("\n"), hit, text }))),
      more
        ? h(Button, { look: "link", disabled: isOld, onClick: () => setLimit(limit * 4) }, "Show more results")
        : h("p", { className: "ark-dim ark-foot" },
            "Ark searched this profile's history, up to the last backup.",
            skipped.length > 0 && ` It left out ${skipped.map(({ why }) => SKIPPED[why] ?? plain(why)).join("; ")}.`));
  return h(Answer, { answer, label: "Searching", show });
}
