// Text, numbers and times as the page shows them.

/** Spells out control and direction characters, which could hide or reorder a name. */
export const plain = (text) =>
  String(text ?? "").replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const capital = (text) => text.replace(/^./, (letter) => letter.toUpperCase());

export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString()} ${number === 1 ? one : many}`;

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

export function date(time) {
  const isThisYear = new Date(time).getFullYear() === new Date().getFullYear();
  return format({ day: "numeric", month: "short", year: isThisYear ? undefined : "numeric" })(time);
}

export const moment = (time) => `${date(time)}, ${clock(time)}`;

export function day(time) {
  const named = { Today: new Date(), Yesterday: new Date().setDate(new Date().getDate() - 1) };
  const same = (other) => new Date(other).toDateString() === new Date(time).toDateString();
  return (
    Object.keys(named).find((name) => same(named[name])) ??
    format({ weekday: "long", day: "numeric", month: "long", year: "numeric" })(time)
  );
}
