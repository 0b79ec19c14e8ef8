// The folders and files of one backup.
import { query, useAnswer } from "./api.js";
import { Action, Answer, Button, Dim, Quiet, Row, useDetails, useSome } from "./controls.js";
import { fileSelector } from "./pieces.js";
import { Fragment, h, useEffect, usePage, useRef, useState } from "./react.js";
import { count, plain } from "./text.js";

export function FileText({ path, snapshot }) {
  const [answer] = useAnswer(query("file", { path, snapshot }));
  const refusal = answer?.error?.code === "usage" && "This file may hold keys or passwords, so the page does not show it.";
  const show = ({ text }) =>
    text === null
      ? h(Dim, null, "This is too large to show here, or is not text.")
      : h("pre", { tabIndex: 0 }, plain(text.replaceAll("\r\n", "\n")) || "(empty)");
  return refusal ? h(Dim, null, refusal) : h(Answer, { answer, label: "Reading the file", show });
}

function Entry({ entry: { path, type, detail }, snapshot, enter }) {
  const { preview } = usePage();
  const [open, details] = useDetails("View");
  const name = plain(path.split("/").at(-1));
  return h(Row, {
    icon: type === "folder" ? "folder" : "file",
    buttons: h(Fragment, null,
      type === "file" && details,
      h(Action, { onClick: () => preview("restore", { piece: fileSelector(path), snapshot }) }, "Restore…")),
    below: open && h(FileText, { path, snapshot }),
  },
    h("p", { className: "ark-row" },
      type === "folder" ? h(Button, { look: "link", onClick: () => enter(path) }, name) : h("span", null, name),
      h(Dim, null, plain(detail))));
}

function Folder({ path, snapshot, enter }) {
  const [answer] = useAnswer(query("folder", { path, snapshot, profile: usePage().profile }));
  const [some, more] = useSome(answer?.items ?? [], 50);
  const show = ({ items, total }) =>
    h("div", { className: "ark-list" },
      !total && h(Quiet, null, "This folder is empty."),
      h("ul", null, some.map((entry) => h(Entry, { key: entry.path, entry, snapshot, enter }))),
      more || (total > items.length && h(Quiet, null, `And ${count(total - items.length, "more file")}. Search finds them by name.`)));
  return answer?.error?.code === "not_found"
    ? h(Quiet, null, "This backup does not hold this folder.")
    : h(Answer, { answer, label: "Listing the folder", show });
}

export function Browser({ snapshot }) {
  const [trail, setTrail] = useState([""]); // the paths of the folders that were entered, from the top
  const crumbs = useRef();
  const hasMoved = useRef(false);
  useEffect(() => {
    // The button that was pressed has gone with the old folder.
    if (hasMoved.current) crumbs.current.focus({ preventScroll: true });
    hasMoved.current = true;
  }, [trail]);
  const path = trail.at(-1);
  return h(Fragment, null,
    h("nav", { ref: crumbs, className: "ark-crumbs", tabIndex: -1, "aria-label": "Folder" },
      trail.map((each, at) => {
        const name = at ? plain(each.split("/").at(-1)) : "All files";
        return h("span", { key: each },
          each === path ? h("strong", null, name) : h(Button, { look: "link", onClick: () => setTrail(trail.slice(0, at + 1)) }, name));
      })),
    h(Folder, { key: snapshot + path, path, snapshot, enter: (inner) => setTrail([...trail, inner]) }));
}
