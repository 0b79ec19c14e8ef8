// The lower part of the page: the choice of a view, and the search box.
import { Backups } from "./backups.js";
import { Choice } from "./controls.js";
import { Feed } from "./feed.js";
import { Lost } from "./lost.js";
import { h, useState } from "./react.js";
import { Results, SearchBox } from "./search.js";
import { Storage } from "./storage.js";

export function Views({ lost, check }) {
  const [view, setView] = useState("changes");
  const [search, setSearch] = useState({ text: "", turn: 0 });
  const missing = lost.lost?.length;
  const options = [
    ["changes", "Changes"],
    ["missing", missing ? `Missing (${missing.toLocaleString()})` : "Missing"],
    ["backups", "Backups"],
    ["storage", "Storage"],
  ];
  const shown = {
    changes: h(Feed),
    missing: h(Lost, { lost, check }),
    backups: h(Backups),
    storage: h(Storage),
    search: h(Results, { key: search.turn, text: search.text }),
  };
  function find(text) {
    setSearch({ text, turn: search.turn + 1 });
    setView("search");
  }
  return h("section", { className: "ark-card" },
    h("header", { className: "ark-head" },
      h(Choice, { className: "ark-views", label: "View", options, value: view, onChange: setView }),
      h(SearchBox, { onSearch: find })),
    h("div", { className: "ark-view" }, shown[view]));
}
