// Am I protected, and what is Ark doing now?
import { Bar, Button, Card, Icon, Sentence, ago, count, h, plain, size, totals, useEffect, useRef } from "./kit.js";

const Hero = ({ tone, heading, text, children }) =>
  h("div", { className: "ark-hero", "data-tone": tone },
    h(Icon, { name: { good: "good", plain: "none" }[tone] ?? "bad" }),
    h("div", null, h("h2", null, heading), h("p", null, h(Sentence, { text }))),
    h("div", { className: "ark-actions" }, children));

const Fact = ({ label, tone, value, note }) =>
  h("div", { "data-tone": tone },
    h("dt", null, label),
    h("dd", null, value),
    h("dd", { className: "ark-dim" }, h(Sentence, { text: note })));

// Why a remote does not count as off-site, by the state that Ark gives it.
const TROUBLES = { missing: "Not there", incomplete: "Incomplete", damaged: "Damaged", failing: "Failing", behind: "Behind" };

function offsite({ offsite: exists, remotes = [] }) {
  const troubled = remotes.filter((remote) => TROUBLES[remote.state]);
  if (!exists) {
    if (troubled.length) return { tone: "bad", value: TROUBLES[troubled[0].state], note: troubled[0].name };
    const waiting = remotes.find((remote) => remote.state === "empty");
    return { tone: "warn", value: waiting ? "Not yet" : "None", note: waiting?.name ?? "On this machine only" };
  }
  const counted = remotes.filter((remote) => remote.state === "offsite");
  const pushed = counted.map((remote) => remote.pushed_at).filter(Boolean).sort().at(-1);
  const where = counted.map((r) => r.name + (r.locked_until ? " (locked)" : "")).join(", ") || "The repository is off-site";
  const note = [where, ...troubled.map((r) => `${r.name} needs attention`)].join("; ");
  return { tone: troubled.length ? "warn" : "good", value: pushed ? ago(pushed) : "Yes", note };
}

function Facts({ status, snapshots }) {
  const { last_backup: backup, last_drill: drill } = status;
  const running = status.scheduler?.running;
  return h("dl", { className: "ark-facts" },
    h(Fact, {
      label: "Last full backup",
      tone: backup ? "plain" : "warn", // whether it is too old is Ark's to say
      value: backup ? ago(backup) : "Never",
      note: count(snapshots.filter((snapshot) => snapshot.kind !== "safety").length, "snapshot"),
    }),
    h(Fact, { label: "Off-site copy", ...offsite(status) }),
    h(Fact, {
      label: "Schedule",
      tone: running ? "good" : "warn",
      value: running ? "Running" : "Not running",
      note: running ? `Backs up ${status.scheduler.schedule}` : "Only checkpoints and by hand",
    }),
    h(Fact, {
      label: "Restore drill",
      tone: drill ? "good" : "plain",
      value: drill ? ago(drill) : "Not yet",
      note: "A trial restore of everything",
    }));
}

function Notes({ status: { alerts, reasons, warnings } }) {
  const rows = (texts, tone) =>
    h("ul", null, texts.map((text, at) =>
      h("li", { key: at, "data-tone": tone }, h(Icon, { name: "warn" }), h("span", null, h(Sentence, { text })))));
  // Alerts have cards of their own, which mere warnings should not push down.
  const others = reasons.filter((text) => !alerts.some((alert) => alert.message === text));
  return others.length + warnings.length > 0 &&
    h("div", { className: "ark-notes" },
      rows(others, "bad"),
      warnings.length > 0 && (alerts.length > 0 || warnings.length > 4
        ? h("details", null, h("summary", null, count(warnings.length, "warning")), rows(warnings, "warn"))
        : rows(warnings, "warn")));
}

export function Verdict({ status, snapshots, actions, empty }) {
  const backup = h(Button, { onClick: actions.backup, disabled: actions.busy, outlined: status.alerts?.length > 0 }, "Back up now");
  if (empty) {
    const step = (name, text) => h("div", null, h("dt", null, name), h("dd", { className: "ark-dim" }, h(Sentence, { text })));
    return h(Card, null,
      h(Hero, { tone: "plain", heading: "No backups yet", text: "Nothing in this home could be brought back today." }, backup),
      h("dl", { className: "ark-facts" },
        step("1. Back up", "Memory, skills, jobs, chats and keys go into an encrypted snapshot on this machine."),
        step("2. Keep it going", "For a schedule, an off-site copy and a recovery kit, run: ark setup"),
        step("3. Bring things back", "When something goes missing, it shows here with a button that restores it.")));
  }
  const open = status.alerts.length;
  const verdict = open
    ? { tone: "bad", heading: "Something was lost", text: `${count(open, "open alert")}. You see the plan before anything is restored.` }
    : status.healthy
      ? { tone: offsite(status).tone === "bad" ? "warn" : "good", heading: "Protected", text: status.summary }
      : { tone: "warn", heading: "Needs attention", text: "Your backups are not as they should be. The reasons are below." };
  return h(Card, null,
    h(Hero, verdict,
      snapshots.some((snapshot) => snapshot.kind === "safety") &&
        h(Button, { ghost: true, onClick: actions.undo, disabled: actions.busy }, "Undo last restore"),
      backup),
    h(Facts, { status, snapshots }),
    h(Notes, { status }));
}

const HEADINGS = {
  unlinked: "Ark is not connected",
  no_repository: "The repository is missing",
  wrong_passphrase: "The repository is locked",
  unreachable: "The repository cannot be reached",
  timeout: "Ark did not answer",
};

export const Unavailable = ({ error, refresh }) =>
  h(Card, { role: "alert" },
    h(Hero, { tone: "bad", heading: HEADINGS[error.code] ?? "Backups cannot be checked", text: error.message },
      h(Button, { outlined: true, onClick: refresh }, "Try again")));

const DOING = { backup: "Backing up", restore: "Restoring", undo: "Undoing the restore" };

function outcome({ command, answer }) {
  if (answer.error?.code === "plan_changed") {
    return ["warn", "Things changed since the preview, so nothing was done. Preview it again.", []];
  }
  if (answer.error) return ["bad", answer.error.message, []];
  const problems = answer.problems.map((problem) => problem.message);
  if (problems.length) return ["warn", `The ${command} finished with ${count(problems.length, "problem")}.`, problems];
  if (command === "backup") {
    return ["good", answer.unchanged ? "Nothing changed since the last snapshot." : `Backed up. It took ${size(answer.stored_bytes)} of storage.`, []];
  }
  if (!answer.applied) return ["plain", "Nothing was changed.", []];
  const entries = answer.plan.entries.filter((entry) => entry.action !== "keep");
  if (command === "undo") return ["good", "The restore was undone.", answer.notes];
  const later = entries.some((entry) => ["memory", "soul"].includes(entry.piece));
  return ["good", `Restored ${totals(entries)}.${later ? " The agent sees it from its next chat on." : ""}`, answer.notes];
}

export function Job({ job, actions, onClose }) {
  const place = useRef();
  useEffect(() => {
    place.current.scrollIntoView({ block: "nearest" });
  }, [job.id, job.running]);
  const props = { ref: place, className: "ark-job", role: "status" };
  if (job.running) {
    const { stage, done_bytes: done, total_bytes: total } = job.progress ?? {};
    const amount = total ? `${size(done)} of ${size(total)}` : done ? size(done) : "";
    return h("div", { ...props, "data-tone": "plain" },
      h("p", null, h("strong", null, `${DOING[job.command]}…`), " ", h("span", { className: "ark-dim" }, [plain(stage), amount].filter(Boolean).join(" · "))),
      h(Bar, { label: DOING[job.command], done, total }));
  }
  const [tone, text, details] = outcome(job);
  return h("div", { ...props, "data-tone": tone },
    h(Icon, { name: tone === "good" ? "check" : "warn" }),
    h("div", null,
      h("p", null, h(Sentence, { text })),
      details.slice(0, 10).map((detail, at) => h("p", { key: at, className: "ark-dim" }, plain(detail)))),
    h("div", { className: "ark-actions" },
      job.command === "restore" && job.answer.applied && h(Button, { outlined: true, onClick: actions.undo }, "Undo"),
      h(Button, { ghost: true, onClick: onClose }, "Close")));
}
