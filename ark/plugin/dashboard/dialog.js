// A modal dialog, which keeps the keyboard inside it and hands it back to where it came from.
import { Actions, Button } from "./controls.js";
import { h, useEffect, useRef } from "./react.js";

export function Dialog({ heading, note, footnote, closing = "Close", buttons, onClose, children }) {
  const dialog = useRef();
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current.showModal();
    return () => opener?.focus({ preventScroll: true });
  }, []);
  // Escape is handled as it cancels. The event of the closing comes later, and could end the next dialog.
  return h("dialog", { ref: dialog, className: "ark-dialog", "aria-label": heading, onCancel: onClose, onClose },
    h("header", null, h("h2", null, heading), note && h("p", { className: "ark-dim" }, note)),
    h("div", { className: "ark-body", tabIndex: 0 }, children),
    h("footer", null,
      h("p", { className: "ark-dim" }, footnote),
      h(Actions, null, h(Button, { look: "quiet", onClick: onClose }, closing), buttons)));
}
