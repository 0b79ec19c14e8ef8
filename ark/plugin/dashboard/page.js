// The page: its state, and the order of its parts.
import { Alerts, Elsewhere, Notices, ownOf } from "./alerts.js";
import { ask } from "./api.js";
import { ChatReader } from "./chat.js";
import { Confirm } from "./confirm.js";
import { Bar } from "./controls.js";
import { profileLink } from "./host.js";
import { Job, useJob } from "./job.js";
import { useOverview } from "./overview.js";
import { PageContext, h, useState } from "./react.js";
import { Unavailable, Verdict, Welcome } from "./status.js";
import { useSurroundings } from "./surroundings.js";
import { plain } from "./text.js";
import { Views } from "./views.js";

function Profile({ name }) {
  const { overview, check, refresh, recheck } = useOverview(name);
  // A check that failed, such as for want of a first backup, may succeed after the work.
  const { job, start, close, fail } = useJob(check && !check.error ? refresh : recheck);
  const [dialog, setDialog] = useState(null);
  if (!overview) return h("div", { className: "ark-card ark-loading" }, "Asking Ark…", h(Bar, { label: "Loading" }));

  const { profile, status, list, lost } = overview;
  // A repository that never was is an empty page. One that cannot be read must never look so.
  const isUnborn = list?.error?.code === "no_repository" && !status.error && !status.home_name;
  const error = overview.error ?? status.error ?? (!isUnborn && list.error);
  const everything = list?.snapshots ?? [];
  const snapshots = everything.filter((snapshot) => snapshot.kind !== "safety");
  const alerts = ownOf(status?.alerts, profile);
  const notices = ownOf(status?.notices, profile);

  const onClose = () => setDialog(null);
  function apply(command, body) {
    onClose();
    start(command, body);
  }
  const page = {
    profile,
    snapshots,
    stamp: `${snapshots[0]?.id} ${everything.length}`, // What was asked of Ark is asked again when this changes.
    busy: Boolean(job?.running),
    backUp: () => start("backup", {}),
    preview: (command, body, isLoss) => setDialog(h(Confirm, { command, body, isLoss, start: apply, onClose })),
    readChat: (chat) => setDialog(h(ChatReader, { ...chat, onClose })),
    async dismiss(id) {
      const answer = await ask("dismiss", { alert: id });
      // One that is not found is closed already, which is what the user wanted.
      if (answer.error && answer.error.code !== "not_found") fail(answer);
      await refresh();
    },
  };

  const top = error
    ? h(Unavailable, { error, retry: recheck })
    : snapshots.length || status.home_name
      ? h(Verdict, { status, alerts, notices, check, canUndo: everything.length > snapshots.length })
      : h(Welcome);
  return h(PageContext.Provider, { value: page },
    top,
    h(Alerts, { alerts }),
    h(Elsewhere, { alerts: status?.alerts ?? [] }),
    h(Notices, { notices }),
    snapshots.length > 0 && h(Views, { lost, check }),
    job && h(Job, { job, onClose: close }),
    dialog);
}

export default function Page() {
  const { isLight, profile, backTo } = useSurroundings();
  return h("div", { className: "ark", "data-light": isLight },
    backTo !== undefined &&
      h("p", null, `This is the profile ${plain(profile)}. `, h("a", profileLink(backTo), `Back to ${plain(backTo) || "your own"}`)),
    h(Profile, { key: profile, name: profile }));
}
