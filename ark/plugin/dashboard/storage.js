// The size and growth of each copy, and what takes the space.
import { useAnswer } from "./api.js";
import { Chart } from "./charts.js";
import { Answer, Dim, Trouble } from "./controls.js";
import { grouped, title } from "./pieces.js";
import { Fragment, h, usePage } from "./react.js";
import { count, plain, size } from "./text.js";

const COUNTED = ["memory", "skills", "sessions"];
const SHARES = {
  history_bytes: "The history of changes",
  safety_bytes: "What undo needs",
  other_homes_bytes: "Other homes",
  trash_bytes: "The trash",
  unneeded_bytes: "No longer needed",
  overhead_bytes: "Ark's own records",
};

const startOf = (day) => +new Date(`${day}T00:00:00`);

function pointsOf({ since, initial_bytes: initial, periods }) {
  let value = initial;
  return [{ time: startOf(since), value }, ...periods.map((period) => ({ time: startOf(period.last_day), value: (value += period.added_bytes) }))];
}

const Copy = ({ copy: { name, is_main: isMain, url, error, stored_bytes: bytes, snapshots, growth, keeps_old_versions: keepsOld } }) =>
  h("section", { className: "ark-tile", "aria-label": isMain ? "Main copy" : plain(name) },
    h("h3", null, isMain ? "Main copy" : plain(name)),
    h("p", { className: "ark-dim" }, plain(url)),
    error
      ? h(Trouble, { error: { message: `Its size is unknown. ${error}` } })
      : h(Fragment, null,
          h("p", null, h("span", { className: "ark-figure" }, size(bytes)), " ", h(Dim, null, `in ${count(snapshots, "backup")}`)),
          growth && h("p", null, `It grows by about ${size(growth.daily_bytes)} a day.`),
          keepsOld && h("p", { className: "ark-dim" }, "This storage also keeps old versions, which take more."),
          growth && h(Chart, { label: "Saved data", points: pointsOf(growth), show: size })));

function Shares({ pieces, shares }) {
  const rows = [
    ...grouped(pieces, (each) => each.piece).map(([piece, own]) => [title(piece), own.reduce((sum, each) => sum + each.stored_bytes, 0)]),
    ...Object.entries(SHARES).map(([key, label]) => [label, shares[key]]),
  ].filter(([, bytes]) => bytes > 0).sort((one, other) => other[1] - one[1]);
  return h("section", { className: "ark-tile" },
    h("h3", null, "What takes the space, in all profiles"),
    h("ul", null, rows.map(([label, bytes]) =>
      h("li", { key: label, className: "ark-share" },
        h("span", null, label),
        h("i", null, h("i", { style: { width: `${(100 * bytes) / rows[0][1]}%` } })),
        h(Dim, null, size(bytes))))));
}

const Largest = ({ files }) =>
  h("section", { className: "ark-tile" },
    h("h3", null, "The largest files, with all their versions"),
    h("ul", null, files.map((file) =>
      h("li", { key: file.place, className: "ark-sized" }, h("span", null, plain(file.place)), h(Dim, null, size(file.stored_bytes))))));

function Counts() {
  const { profile, snapshots } = usePage();
  const line = snapshots.filter((each) => each.kind !== "import").sort((one, other) => new Date(other.time) - new Date(one.time)).reverse();
  const points = (piece) => line.map(({ time, counts }) => ({ time: +new Date(time), value: counts[`${profile}/${piece}`] ?? 0 }));
  return line.length > 0 &&
    h("div", { className: "ark-tiles ark-small" }, COUNTED.map((piece) =>
      h("section", { key: piece, className: "ark-tile" },
        h(Chart, { label: title(piece), points: points(piece), show: (number) => number.toLocaleString() }))));
}

export function Storage() {
  const [answer] = useAnswer("stats");
  const show = ({ copies, problems, shares, pieces, largest }) =>
    h(Fragment, null,
      h("div", { className: "ark-tiles" }, copies.map((copy) => h(Copy, { key: `${copy.is_main} ${copy.name}`, copy }))),
      shares && h("div", { className: "ark-tiles" }, h(Shares, { pieces, shares }), h(Largest, { files: largest })),
      problems.map((message, at) => h(Trouble, { key: at, error: { message }, tone: "warn" })));
  return h(Fragment, null, h(Answer, { answer, label: "Measuring the copies", show }), h(Counts));
}
