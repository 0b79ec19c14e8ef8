// Open alerts and notices, and everything else that went missing.
import { Button, Fragment, Panel, Quiet, Tag, Trouble, ago, h, moment, plain, title, useSome, useState } from "./kit.js";

function Alert({ alert, profile, actions }) {
  const [names, more] = useSome(alert.names, 4);
  const [asking, setAsking] = useState(false);
  const listed = ["gone", "archived", "keys"].includes(alert.reason) && names.length > 0;
  return h("article", { className: "ark-alert", "data-tone": "bad" },
    h("div", null,
      h("div", { className: "ark-row" },
        h("h3", null, plain(listed ? alert.message.split(": ")[0] : alert.message)),
        alert.profile && alert.profile !== profile && h(Tag, null, `profile ${plain(alert.profile)}`),
        h("time", { className: "ark-dim", title: moment(alert.time) }, ago(alert.time))),
      listed && h("ul", null, names.map((name, at) => h("li", { key: at }, plain(name)))),
      listed && more),
    h("div", { className: "ark-aside" },
      h("div", { className: "ark-actions" }, asking
        ? h(Fragment, null,
            h(Button, { ghost: true, onClick: () => setAsking(false) }, "Keep alert"),
            h(Button, { destructive: true, outlined: true, onClick: () => actions.dismiss(alert) }, "Yes, dismiss"))
        : h(Fragment, null,
            h(Button, { ghost: true, disabled: actions.busy, onClick: () => setAsking(true) }, "Dismiss"),
            alert.restore !== "" && h(Button, { disabled: actions.busy, onClick: () => actions.restore({ piece: alert.restore }) }, "Restore…"))),
      asking
        ? h("p", { className: "ark-dim" }, "Closes the alert and restores nothing.")
        : h("code", null, plain(alert.command))));
}

export function Alerts({ alerts, profile, actions }) {
  const [some, more] = useSome(alerts, 4);
  return alerts.length > 0 &&
    h("section", { className: "ark-alerts", "aria-label": "Open alerts" },
      some.map((alert) => h(Alert, { key: alert.id, alert, profile, actions })),
      alerts.length > 1 &&
        h("div", { className: "ark-actions" },
          more,
          h(Button, { outlined: true, disabled: actions.busy, onClick: () => actions.restore({ piece: "all" }) }, "Restore all…")));
}

const Notice = ({ notice, profile, actions }) =>
  h("article", { className: "ark-notice" },
    h("div", null,
      h("div", { className: "ark-row" },
        h("span", null, plain(notice.message)),
        notice.profile && notice.profile !== profile && h(Tag, null, `profile ${plain(notice.profile)}`),
        h("time", { className: "ark-dim", title: moment(notice.time) }, ago(notice.time))),
      h("code", null, plain(notice.command))),
    h("div", { className: "ark-actions" },
      h(Button, { ghost: true, disabled: actions.busy, onClick: () => actions.dismiss(notice) }, "Dismiss"),
      notice.restore !== "" &&
        h(Button, { outlined: true, disabled: actions.busy, onClick: () => actions.restore({ piece: notice.restore }) }, "Restore…")));

/** An older Ark gives no notices. */
export function Notices({ notices = [], profile, actions }) {
  const [some, more] = useSome(notices, 4);
  return notices.length > 0 &&
    h(Panel, { heading: "Notices" },
      some.map((notice) => h(Notice, { key: notice.id, notice, profile, actions })),
      more);
}

/** Memory entries have no piece of their own, so one is picked by its text. */
const matching = (item) => (item.piece === "memory" ? item.name.replace(/…$/, "") : "");

export function Lost({ lost, actions }) {
  const [some, more] = useSome(lost.lost ?? [], 6);
  return h(Panel, { heading: "Lost items" },
    lost.error && h(Trouble, { error: lost.error }),
    lost.lost?.length === 0 && h(Quiet, null, "Nothing was missing as of the newest snapshot."),
    h("ul", { className: "ark-lost" }, some.map((item, at) =>
      h("li", { key: at },
        h("span", { className: "ark-label" }, title(item.piece)),
        h("span", { className: "ark-name" }, plain(item.name)),
        h("time", { className: "ark-dim", title: moment(item.time) }, `${item.how === "before" ? "overwritten" : plain(item.how)} ${ago(item.time)}`),
        h(Button, {
          ghost: true,
          disabled: actions.busy,
          onClick: () => actions.restore({ piece: item.restore, match: matching(item) }),
        }, "Bring back…")))),
    more);
}
