// Open alerts and notices. Those of other profiles are only counted.
import { Action, Actions, Ago, Button, Row, useSome } from "./controls.js";
import { profileLink } from "./host.js";
import { grouped } from "./pieces.js";
import { Fragment, h, usePage, useState } from "./react.js";
import { count, plain } from "./text.js";

/** What belongs to no profile, such as a deleted one, concerns each of them. */
export const ownOf = (list = [], profile) => list.filter((each) => [profile, null].includes(each.profile));

/** A revert takes back just this alert's changes. Only a restore mends damage or a whole home. */
function TakeBack({ alert, look }) {
  const { preview } = usePage();
  const isWhole = alert.reason === "damaged" || ["home", "profiles"].includes(alert.piece);
  const isLoss = isWhole || ["gone", "archived"].includes(alert.reason);
  const request = isWhole ? ["restore", { piece: alert.restore }] : ["revert", { changes: [alert.id] }];
  return h(Action, { look, onClick: () => preview(...request, isLoss) }, isLoss ? "Bring back…" : "Revert…");
}

/** What went, unless the message has named it all. */
function Names({ alert: { reason, names, message } }) {
  const [some, more] = useSome(names, 4);
  return ["gone", "archived", "keys"].includes(reason) && !names.every((name) => message.includes(name)) &&
    h(Fragment, null, h("ul", { className: "ark-names" }, some.map((name, at) => h("li", { key: at }, plain(name)))), more);
}

function Alert({ alert }) {
  const { dismiss } = usePage();
  const [asking, setAsking] = useState(false);
  return h("article", { className: "ark-alert", "data-tone": "bad" },
    h("div", null,
      h("div", { className: "ark-row" }, h("h3", null, plain(alert.message)), h(Ago, { time: alert.time })),
      h(Names, { alert }),
      asking && h("p", { className: "ark-dim" }, "Dismissing closes the alert and brings nothing back. The history keeps what went.")),
    h(Actions, null,
      h(Button, { look: "quiet", onClick: () => setAsking(!asking) }, asking ? "Keep alert" : "Dismiss"),
      asking ? h(Action, { onClick: () => dismiss(alert.id) }, "Yes, dismiss") : h(TakeBack, { alert, look: "main" })));
}

export function Alerts({ alerts }) {
  const { profile, preview } = usePage();
  const [some, more] = useSome(alerts, 4);
  return alerts.length > 0 &&
    h("section", { className: "ark-alerts", "aria-label": "Open alerts" },
      some.map((alert) => h(Alert, { key: alert.id, alert })),
      alerts.length > 1 &&
        h(Actions, null, more,
          alerts.filter((alert) => alert.profile).length > 1 &&
            h(Action, { onClick: () => preview("restore", { piece: "all", profile }) }, "Restore all…")));
}

export function Elsewhere({ alerts }) {
  const { profile } = usePage();
  const others = grouped(alerts.filter((alert) => alert.profile && alert.profile !== profile), (alert) => alert.profile);
  return others.length > 0 &&
    h("nav", { className: "ark-elsewhere", "aria-label": "Other profiles" },
      others.map(([name, own]) => h("a", { key: name, ...profileLink(name) }, `${count(own.length, "open alert")} in the profile ${plain(name)}`)));
}

export function Notices({ notices }) {
  const { dismiss } = usePage();
  const [some, more] = useSome(notices, 2);
  const row = (notice) =>
    h(Row, {
      key: notice.id,
      icon: "warn",
      tone: "warn",
      buttons: h(Fragment, null,
        h(Action, { look: "quiet", onClick: () => dismiss(notice.id) }, "Dismiss"),
        h(TakeBack, { alert: notice })),
    },
      h("p", { className: "ark-row" }, h("span", null, plain(notice.message)), h(Ago, { time: notice.time })),
      h(Names, { alert: notice }));
  return notices.length > 0 &&
    h("section", { className: "ark-card ark-list", "aria-label": "Notices" }, h("ul", null, some.map(row)), more);
}
