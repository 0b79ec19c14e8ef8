// Choosing a backup, to browse its files or to compare it with the live home.
import { Comparison } from "./comparison.js";
import { Choice, Select } from "./controls.js";
import { Browser } from "./files.js";
import { Fragment, h, usePage, useState } from "./react.js";
import { moment, plain } from "./text.js";

const VIEWS = [["files", "Its files"], ["since", "What changed since"]];

const labelOf = ({ time, label, summary, kind }) => [moment(time), plain(label || summary || kind)].join(" · ");

export function Backups() {
  const { snapshots } = usePage();
  // The choice stays when a restore adds a newer backup.
  const [chosen, choose] = useState(snapshots[0].id);
  const [view, setView] = useState("files");
  const snapshot = (snapshots.find((each) => each.id === chosen) ?? snapshots[0]).id;
  return h(Fragment, null,
    h("div", { className: "ark-tools" },
      h(Select, { label: "Backup of", value: snapshot, onChange: choose, options: snapshots.map((each) => [each.id, labelOf(each)]) }),
      h(Choice, { label: "Show", options: VIEWS, value: view, onChange: setView })),
    view === "files" ? h(Browser, { snapshot }) : h(Comparison, { key: snapshot, snapshot }));
}
