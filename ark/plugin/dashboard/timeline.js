// The snapshots by day, and what changed in the chosen one, item by item.
import { Bar, Button, Choice, Fragment, Panel, Quiet, Tag, Trouble, ask, clock, count, day, grouped, h, items, kindsWith, moment, plain, size, title, useEffect, useRef, useSome, useState } from "./kit.js";

const KINDS = { backup: "Backup", checkpoint: "Checkpoint", import: "Import" };
const VIEWS = ["What changed", "Since then"];
const TONES = { added: "good", removed: "bad", archived: "warn" };
const RESTORABLE = kindsWith((kind) => !kind.credentials);
const COUNTED = kindsWith((kind) => kind.title);

const before = (line, snapshot) =>
  line.slice(line.indexOf(snapshot) + 1).find((older) => older.kind !== "import");

function Row({ snapshot, older, profile, current, choose }) {
  const differences = COUNTED.flatMap((piece) => {
    const number = (each) => each.counts[`${profile}/${piece}`] ?? 0;
    const change = older ? number(snapshot) - number(older) : 0;
    return change ? [h("span", { key: piece, className: "ark-delta", "data-tone": change < 0 ? "bad" : "plain" }, `${change < 0 ? "−" : "+"}${items(Math.abs(change), piece)}`)] : [];
  });
  return h("button", {
    type: "button",
    className: "ark-snapshot",
    "aria-current": current,
    "data-kind": snapshot.kind,
    onClick: () => choose(snapshot.id),
  },
    h("time", null, clock(snapshot.time)),
    h("i"),
    h("span", { className: "ark-row" },
      h("span", null, KINDS[snapshot.kind] ?? plain(snapshot.kind)),
      snapshot.label && h(Tag, null, plain(snapshot.label)),
      snapshot.pinned && !snapshot.label && h(Tag, null, "pinned"),
      differences));
}

function Change({ change, open }) {
  const head = h(Fragment, null,
    h(Tag, { tone: TONES[change.change] }, plain(change.change)),
    h("span", { className: "ark-name" }, plain(change.name)),
    change.detail && h("span", { className: "ark-dim" }, plain(change.detail)));
  const repeatsName = change.lines.length === 1 && change.lines[0].slice(1).trim() === change.name;
  if (!change.lines.length || repeatsName) return h("div", { className: "ark-change" }, head);
  return h("details", { open: open && change.change === "changed" },
    h("summary", { className: "ark-change" }, head),
    h("pre", null,
      change.lines.map((text, at) =>
        h("div", { key: at, "data-tone": { "+": "good", "-": "bad" }[text[0]] }, plain(text) || " ")),
      change.more > 0 && h("div", null, `… and ${count(change.more, "more line")}. See: ark diff`)));
}

function Piece({ piece, changes, open, onRestore, busy, source }) {
  const [some, more] = useSome(changes, 8);
  const undoable = RESTORABLE.includes(piece) && changes.some((change) => change.change !== "added");
  return h("section", { className: "ark-piece" },
    h("header", null,
      h("h4", { className: "ark-label" }, `${title(piece)} · ${changes.length}`),
      undoable && h(Button, { ghost: true, disabled: busy, onClick: onRestore }, `Restore from ${source}…`)),
    some.map((change, at) => h(Change, { key: at, change, open })),
    more);
}

function Changes({ start, end, profile, actions }) {
  const [answer, setAnswer] = useState(null);
  useEffect(() => {
    ask(`diff?${new URLSearchParams({ start: start.id, end: end?.id ?? "", profile })}`).then(setAnswer);
  }, []);
  if (!answer) return h(Bar, { label: "Comparing" });
  if (answer.error) return h(Trouble, { error: answer.error });
  const { changes, total } = answer;
  if (!changes.length) return h(Quiet, null, `Nothing in this profile ${end ? "changed" : "has changed since"}.`);
  return h(Fragment, null,
    grouped(changes, (change) => change.piece).map(([piece, some]) =>
      h(Piece, {
        key: piece,
        piece,
        changes: some,
        open: changes.filter((change) => change.change === "changed").length <= 3,
        busy: actions.busy,
        source: end ? "before" : "then",
        onRestore: () => actions.restore({ piece: `${profile}/${piece}`, snapshot: start.id }),
      })),
    total > changes.length && h(Quiet, null, `${count(total - changes.length, "more change")}. See: ark diff`));
}

function Detail({ line, selected, profile, actions }) {
  const [view, setView] = useState(VIEWS[0]);
  const [start, end] = view === VIEWS[0] ? [before(line, selected), selected] : [selected, null];
  return h("div", { className: "ark-detail" },
    h("header", null,
      h("div", null,
        h("h3", null, `${KINDS[selected.kind]} of ${moment(selected.time)}`),
        h("p", { className: "ark-dim" }, h("code", null, selected.id.slice(0, 8)), ` holds ${size(selected.size)}, and added ${size(selected.stored_bytes)}`)),
      h(Choice, { label: "Compare", options: VIEWS, value: view, onChange: setView })),
    start
      ? h(Changes, { key: `${start.id} ${end?.id ?? line[0].id}`, start, end, profile, actions })
      : h(Quiet, null, `This is the oldest snapshot. “${VIEWS[1]}” compares it with the home as it is now.`));
}

export function Timeline({ line, profile, selected, choose, actions }) {
  const [some, more] = useSome(line, 60);
  const list = useRef();
  useEffect(() => {
    // Only the list scrolls, so that a click on a chart leaves the page where it is.
    const box = list.current;
    const top = box.querySelector('[aria-current="true"]')?.offsetTop;
    if (top < box.scrollTop || top > box.scrollTop + box.clientHeight - 30) box.scrollTop = top - 60;
  }, [selected.id]);
  return h(Panel, { heading: "Timeline", tools: h("span", { className: "ark-dim" }, `Profile ${profile}`) },
    h("div", { className: "ark-timeline" },
      h("nav", { ref: list, "aria-label": "Snapshots" },
        grouped(some, (snapshot) => day(snapshot.time)).map(([name, snapshots]) =>
          h("div", { key: name },
            h("h4", { className: "ark-label" }, name),
            snapshots.map((snapshot) =>
              h(Row, { key: snapshot.id, snapshot, older: before(line, snapshot), profile, current: snapshot === selected, choose })))),
        more),
      h(Detail, { line, selected, profile, actions })));
}
