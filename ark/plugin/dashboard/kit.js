// What the page's parts share. Text from the home reaches the page only as React text nodes.
import KINDS from "./kinds.js";

const sdk = window.__HERMES_PLUGIN_SDK__;
export const { useState, useEffect, useCallback, useMemo, useRef } = sdk.hooks;
export const { createElement: h, Fragment } = sdk.React;
export const { Card, CardTitle } = sdk.components;

export const Button = (props) =>
  h(sdk.components.Button, { type: "button", size: "sm", ...props, className: "ark-button" });

/** Resolves to Ark's answer, or to {error: {code, message}}. It never rejects. */
export async function ask(path, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  try {
    return await sdk.fetchJSON(`/api/plugins/ark/${path}`, options);
  } catch (error) {
    const message = /^40[45]/.test(error.message)
      ? "Hermes has not loaded Ark's routes. Restart the dashboard after `ark plugin install`. " +
        "If the home was wiped, run `ark restore all` in a terminal."
      : `The dashboard's server did not answer (${String(error.message).slice(0, 200)}).`;
    return { error: { code: "dashboard", message } };
  }
}

/** Spells out control and direction characters, which could hide or reorder a name. */
export const plain = (text) =>
  String(text ?? "").replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** One of Ark's sentences, with the commands in it set as code. */
export const Sentence = ({ text }) =>
  plain(text)
    .split(/`(ark [^`]+)`|(?<=: )(ark [a-z][^\n]*)$/)
    .map((part, at) => (at % 3 && part ? h("code", { key: at }, part) : part));

const NOUNS = { files: ["file", "files"], profiles: ["profile", "profiles"] };
export const kindsWith = (test) => Object.keys(KINDS).filter((name) => test(KINDS[name]));

export const title = (piece) => KINDS[piece]?.title || plain(piece).replace(/^./, (c) => c.toUpperCase());
export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString()} ${number === 1 ? one : many}`;
export const items = (number, piece) => count(number, ...(KINDS[piece]?.nouns ?? NOUNS[piece] ?? ["item"]));

export function grouped(list, key) {
  const groups = new Map();
  for (const each of list) {
    if (!groups.has(key(each))) groups.set(key(each), []);
    groups.get(key(each)).push(each);
  }
  return [...groups];
}

export const totals = (entries) =>
  grouped(entries, (entry) => entry.piece)
    .map(([piece, some]) => (KINDS[piece]?.nouns ?? NOUNS[piece] ? items(some.length, piece) : plain(piece)))
    .join(", ");

export function size(bytes) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** step).toFixed(step ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const unit = Object.entries({ day: 86400, hour: 3600, minute: 60 }).find(([, s]) => seconds >= s);
  return unit ? `${count(Math.floor(seconds / unit[1]), unit[0])} ago` : "just now";
}

const format = (options) => (time) => new Date(time).toLocaleString([], options);
export const clock = format({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const date = format({ day: "numeric", month: "short" });
export const moment = (time) => `${date(time)}, ${clock(time)}`;

export function day(time) {
  const named = { Today: Date.now(), Yesterday: Date.now() - 864e5 };
  const same = (other) => new Date(other).toDateString() === new Date(time).toDateString();
  return (
    Object.keys(named).find((name) => same(named[name])) ??
    format({ weekday: "short", day: "numeric", month: "short", year: "numeric" })(time)
  );
}

const SHIELD = "M12 2.5 4.5 5.5v6c0 4.6 3 8.2 7.5 10 4.5-1.8 7.5-5.4 7.5-10v-6z";
const ICONS = {
  good: `${SHIELD}M8.7 12l2.3 2.3 4.3-4.6`,
  bad: `${SHIELD}M12 7.5v5.5M12 16v.2`,
  none: SHIELD,
  check: "M5 12.5 10 17.5 19 7",
  warn: "M12 3.5 2.5 20h19zM12 10v4.5M12 17.2v.2",
};

export const Icon = ({ name }) =>
  h("svg", { className: "ark-icon", viewBox: "0 0 24 24", "aria-hidden": true },
    h("path", { d: ICONS[name] }));

export const Tag = ({ tone = "plain", children }) =>
  h("span", { className: "ark-tag", "data-tone": tone }, children);

export const Panel = ({ heading, tools, children }) =>
  h(Card, { className: "ark-panel", role: "region", "aria-label": heading },
    h("header", null, h(CardTitle, null, heading), tools),
    children);

export const Choice = ({ label, options, value, onChange }) =>
  h("div", { className: "ark-choice", role: "group", "aria-label": label },
    options.map((option) =>
      h("button",
        { key: option, type: "button", "aria-pressed": option === value, onClick: () => onChange(option) },
        option)));

export const Quiet = ({ children }) => h("p", { className: "ark-quiet" }, children);

export const Trouble = ({ error }) =>
  h("p", { className: "ark-trouble", role: "alert", "data-tone": "bad" },
    h(Icon, { name: "warn" }),
    h("span", null, h(Sentence, { text: error.message })));

export function Bar({ label, done, total }) {
  const share = total ? Math.min(100, Math.round((100 * done) / total)) : undefined;
  return h("div", { className: "ark-bar", role: "progressbar", "aria-label": label, "aria-valuenow": share },
    h("div", { style: total ? { width: `${share}%` } : undefined }));
}

/** The first rows of a long list, and a button for more. */
export function useSome(list, step) {
  const [shown, setShown] = useState(step);
  const more = list.length > shown &&
    h("button", { type: "button", className: "ark-more", onClick: () => setShown(shown * 4) },
      `Show more (${(list.length - shown).toLocaleString()})`);
  return [list.slice(0, shown), more];
}
