// The small things that the page is built of. Text from the home reaches it only as text nodes.
import { h, usePage, useState } from "./react.js";
import { ago, moment, plain } from "./text.js";

/**
 * The second click of a double click does nothing, since it may land on whatever the first one
 * put there. A disabled button stays focusable, so that the keyboard keeps its place.
 */
export const Button = ({ look = "plain", disabled, onClick, ...rest }) =>
  h("button", {
    type: "button",
    ...rest,
    className: "ark-button",
    "data-look": look,
    "aria-disabled": Boolean(disabled),
    onClick: (event) => disabled || event.detail > 1 || onClick?.(event),
  });

/** A button that leads to a change of the home, and so waits while another is under way. */
export const Action = (props) => h(Button, { ...props, disabled: usePage().busy || props.disabled });

export const Actions = ({ children }) => h("div", { className: "ark-actions" }, children);

/** One of Ark's sentences, with the commands in it set as code. */
export const Sentence = ({ text }) =>
  plain(text)
    .split(/`(ark [^`]+)`|(?<=: )(ark [a-z][^\n]*)$/)
    .map((part, at) => (at % 3 && part ? h("code", { key: at }, part) : part));

const SHIELD = "M12 2.5 4.5 5.5v6c0 4.6 3 8.2 7.5 10 4.5-1.8 7.5-5.4 7.5-10v-6z";
const ICONS = {
  good: `${SHIELD}M8.7 12l2.3 2.3 4.3-4.6`,
  bad: `${SHIELD}M12 7.5v5.5M12 16v.2`,
  none: SHIELD,
  check: "M5 12.5 10 17.5 19 7",
  warn: "M12 3.5 2.5 20h19zM12 10v4.5M12 17.2v.2",
  added: "M12 6v12M6 12h12",
  removed: "M6 12h12",
  changed: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  folder: "M3 6h6l2 2.5h10V19H3z",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
};

export const Icon = ({ name }) =>
  h("svg", { className: "ark-icon", viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[name] }));

export const Tag = ({ tone = "plain", children }) => h("span", { className: "ark-tag", "data-tone": tone }, children);
export const Dim = ({ children }) => h("span", { className: "ark-dim" }, children);
export const Ago = ({ time }) => h("time", { className: "ark-dim", dateTime: time, title: moment(time) }, ago(time));
export const Quiet = ({ children }) => h("p", { className: "ark-quiet" }, children);

export const Trouble = ({ error, tone = "bad" }) =>
  h("p", { className: "ark-trouble", role: "alert", "data-tone": tone },
    h(Icon, { name: "warn" }),
    h("span", null, h(Sentence, { text: error.message })));

/** A line of a list: an icon, what it is about, and its buttons. `below` takes the whole width. */
export const Row = ({ icon, tone = "plain", buttons, below, children }) =>
  h("li", { className: "ark-item" },
    h("span", { className: "ark-mark", "data-tone": tone }, h(Icon, { name: icon })),
    h("div", { className: "ark-about" }, children),
    h(Actions, null, buttons),
    below && h("div", { className: "ark-below" }, below));

/** `options` are pairs of a value and its label. */
export const Choice = ({ label, options, value, onChange, className = "ark-choice" }) =>
  h("div", { className, role: "group", "aria-label": label },
    options.map(([option, text]) =>
      h("button", { key: option, type: "button", "aria-pressed": option === value, onClick: () => onChange(option) }, text)));

export const Select = ({ label, options, value, onChange }) =>
  h("label", { className: "ark-field" },
    h("span", null, label),
    h("select", { value, "aria-label": label, onChange: (event) => onChange(event.target.value) },
      options.map(([option, text]) => h("option", { key: option, value: option }, text))));

export function Bar({ label, done, total }) {
  const share = total ? Math.min(100, Math.round((100 * done) / total)) : undefined;
  return h("div", { className: "ark-bar", role: "progressbar", "aria-label": label, "aria-valuenow": share },
    h("div", { style: total ? { width: `${share}%` } : undefined }));
}

/** Shows a bar while there is no answer, Ark's error if that is the answer, and else `show(answer)`. */
export const Answer = ({ answer, label, show }) =>
  !answer ? h(Bar, { label }) : answer.error ? h(Trouble, { error: answer.error }) : show(answer);

/** The first rows of a long list, and a button for more. */
export function useSome(list, step) {
  const [shown, setShown] = useState(step);
  const more = list.length > shown &&
    h(Button, { look: "link", onClick: () => setShown(shown * 4) }, `Show more (${(list.length - shown).toLocaleString()})`);
  return [list.slice(0, shown), more];
}

/** Whether something is unfolded, and the button that folds and unfolds it. */
export function useDetails(label = "Details") {
  const [open, setOpen] = useState(false);
  return [open, h(Button, { look: "quiet", "aria-expanded": open, onClick: () => setOpen(!open) }, label)];
}
