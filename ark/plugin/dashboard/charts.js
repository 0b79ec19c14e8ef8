// Memory, skills and storage over time, as step lines that share one pointer.
import { Choice, Panel, clock, date, h, moment, size, useMemo, useState } from "./kit.js";

const RANGES = { "24 h": 864e5, "7 days": 7 * 864e5, "30 days": 30 * 864e5, All: Infinity };
const SERIES = [
  { key: "memory", label: "Memory entries", show: (n) => n.toLocaleString() },
  { key: "skills", label: "Skills", show: (n) => n.toLocaleString() },
  { key: "stored", label: "Storage added", show: size },
];
const NOW_AT = 94; // per cent; the rest keeps a change of a moment ago in sight

function measure(line, profile) {
  let stored = 0;
  return line
    .filter((snapshot) => snapshot.kind !== "import")
    .reverse()
    .map(({ id, time, counts, stored_bytes: bytes }) => ({
      id,
      time: +new Date(time),
      memory: counts[`${profile}/memory`] ?? 0,
      skills: counts[`${profile}/skills`] ?? 0,
      stored: (stored += bytes),
    }))
    .sort((a, b) => a.time - b.time);
}

function Chart({ series: { key, label, show }, points, x, marked, ends, onPoint, onChoose }) {
  const top = points.reduce((most, point) => Math.max(most, point[key]), 1);
  const y = (point) => 97 - (87 * point[key]) / top;
  const steps = `M${x(points[0])} ${y(points[0])}${points.map((p) => `H${x(p)}V${y(p)}`).join("")}H100`;
  const drops = points.flatMap((p, at) => (at && p[key] < points[at - 1][key] ? [`M${x(p)} ${y(points[at - 1])}V${y(p)}`] : []));
  const nearest = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const distance = (point) => Math.abs(x(point) - (100 * (event.clientX - box.left)) / box.width);
    return points.reduce((best, point) => (distance(point) <= distance(best) ? point : best));
  };
  const change = marked[key] - (points[points.indexOf(marked) - 1] ?? marked)[key];
  return h("figure", { className: "ark-chart" },
    h("figcaption", null,
      h("span", { className: "ark-label" }, label),
      h("strong", null, show(marked[key])),
      change !== 0 &&
        h("span", { className: "ark-delta", "data-tone": change < 0 ? "bad" : "plain" }, `${change < 0 ? "−" : "+"}${show(Math.abs(change))}`)),
    h("div", {
      className: "ark-plot",
      role: "img",
      "aria-label": `${label}: from ${show(points[0][key])} to ${show(points.at(-1)[key])}`,
      onPointerMove: (event) => onPoint(nearest(event).id),
      onPointerLeave: () => onPoint(null),
      onClick: (event) => onChoose(nearest(event).id),
    },
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("path", { className: "ark-area", d: `${steps}V100H${x(points[0])}z` }),
        h("path", { className: "ark-cursor", d: `M${x(marked)} 0V100` }),
        h("path", { className: "ark-line", d: steps }),
        h("path", { className: "ark-line ark-drop", d: drops.join("") })),
      h("i", { style: { left: `${x(marked)}%`, top: `${y(marked)}%` } })),
    h("div", { className: "ark-axis" }, ends.map((end, at) => h("span", { key: at }, end))));
}

export function Charts({ line, profile, selected, choose }) {
  const [range, setRange] = useState("30 days");
  const [pointed, setPointed] = useState(null);
  const all = useMemo(() => measure(line, profile), [line, profile]);
  if (!all.length) return null;

  const now = Math.max(Date.now(), all.at(-1).time);
  const start = Math.min(now - 1000, Math.max(all[0].time, now - RANGES[range]));
  const points = all.slice(Math.max(0, all.findLastIndex((point) => point.time < start)));
  const x = (point) => +Math.max(0, (NOW_AT * (point.time - start)) / (now - start)).toFixed(2);
  const marked = points.find((point) => point.id === (pointed ?? selected.id)) ?? points.at(-1);
  const ends = [now - start < 864e5 ? clock(start) : date(start), "now"];
  const tools = h("div", { className: "ark-row" },
    h("span", { className: "ark-dim" }, `As of ${moment(marked.time)}`),
    h(Choice, { label: "Range", options: Object.keys(RANGES), value: range, onChange: setRange }));
  return h(Panel, { heading: "Over time", tools },
    h("div", { className: "ark-charts" }, SERIES.map((series) =>
      h(Chart, { key: series.key, series, points, x, marked, ends, onPoint: setPointed, onChoose: choose }))));
}
