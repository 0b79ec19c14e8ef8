// A number over time, as a step line. The pointer and the arrow keys choose the point that is read out.
import { h, useState } from "./react.js";
import { date } from "./text.js";

const NOW_AT = 96; // per cent; the rest keeps a change of a moment ago in sight

/** `points` are {time, value}, oldest first. `show` puts a value into words. */
export function Chart({ label, points, show }) {
  const [pointed, setPointed] = useState(null);
  const last = points.length - 1;
  const at = Math.min(pointed ?? last, last);
  const now = Math.max(Date.now(), points[last].time);
  const start = Math.min(points[0].time, now - 1000);
  const top = points.reduce((most, point) => Math.max(most, point.value), 1);
  const x = (point) => +((NOW_AT * (point.time - start)) / (now - start)).toFixed(2);
  const y = (point) => +(97 - (87 * point.value) / top).toFixed(2);
  const steps = `M0 ${y(points[0])}${points.map((point) => `H${x(point)}V${y(point)}`).join("")}H100`;
  const reading = `${show(points[at].value)} on ${date(points[at].time)}`;

  function point(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const share = (100 * (event.clientX - box.left)) / box.width;
    setPointed(Math.max(0, points.findLastIndex((each) => x(each) <= share)));
  }
  function step(event) {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    setPointed(Math.max(0, Math.min(last, next)));
  }
  return h("figure", { className: "ark-chart" },
    h("figcaption", { className: "ark-dim" }, `${label}: ${reading}`),
    h("div", {
      className: "ark-plot",
      role: "slider",
      tabIndex: 0,
      "aria-label": label,
      "aria-valuemin": 0,
      "aria-valuemax": last,
      "aria-valuenow": at,
      "aria-valuetext": reading,
      onPointerMove: point,
      onPointerLeave: () => setPointed(null),
      onKeyDown: step,
    },
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("path", { className: "ark-area", d: `${steps}V100H0z` }),
        h("path", { className: "ark-line", d: steps })),
      h("i", { style: { left: `${x(points[at])}%`, top: `${y(points[at])}%` } })),
    h("div", { className: "ark-axis" }, h("span", null, date(start)), h("span", null, "now")));
}
