// Am I protected?
import { Action, Actions, Button, Icon, Sentence } from "./controls.js";
import { noun } from "./pieces.js";
import { h, usePage } from "./react.js";
import { ago, capital, count, plain } from "./text.js";

const Hero = ({ tone, heading, text, children }) =>
  h("div", { className: "ark-hero", "data-tone": tone },
    h(Icon, { name: { good: "good", plain: "none" }[tone] ?? "bad" }),
    h("div", null, h("h2", null, heading), h("p", null, h(Sentence, { text }))),
    h(Actions, null, children));

const Fact = ({ label, tone, value, note }) =>
  h("div", { "data-tone": tone },
    h("dt", null, label),
    h("dd", null, capital(value)),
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

function Facts({ status }) {
  const { last_backup: backup, last_drill: drill } = status;
  const running = status.scheduler?.running;
  return h("dl", { className: "ark-facts" },
    h(Fact, {
      label: "Last full backup",
      tone: backup ? "plain" : "warn", // Whether it is too old is Ark's to say.
      value: backup ? ago(backup) : "Never",
      note: `${count(usePage().snapshots.length, "backup")} kept`,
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

function Notes({ status: { alerts, reasons, warnings, at_risk: atRisk }, check }) {
  const rows = (texts, tone) =>
    h("ul", null, texts.map((text, at) =>
      h("li", { key: at, "data-tone": tone }, h(Icon, { name: "warn" }), h("span", null, h(Sentence, { text })))));
  // Alerts have cards of their own, which mere warnings should not push down.
  const others = [...reasons.filter((text) => !alerts.some((alert) => alert.message === text)), ...unsaved(check)];
  return (others.length + warnings.length > 0 || Boolean(atRisk?.text)) &&
    h("div", { className: "ark-notes" },
      rows(others, "bad"),
      atRisk?.text && h("p", { className: "ark-dim" }, h(Sentence, { text: atRisk.text })),
      warnings.length > 0 && (alerts.length > 0 || warnings.length > 2
        ? h("details", null, h("summary", null, count(warnings.length, "warning")), rows(warnings, "warn"))
        : rows(warnings, "warn")));
}

/** What the comparison with the live home found and could not save, or could not read. */
function unsaved(check) {
  const { error, problems = [], missing = [], total } = check ?? {};
  const names = missing.slice(0, 5).map((each) => `${noun(each.piece)} “${plain(each.name)}”`);
  const more = total > names.length ? ` and ${(total - names.length).toLocaleString()} more` : "";
  return [
    names.length > 0 && `Gone or cut short since the last backup: ${names.join(", ")}${more}.`,
    error && `What changed since the last backup is not in the lists below. ${error.message}`,
    ...problems.slice(0, 3).map((problem) => problem.message),
  ].filter(Boolean);
}

function verdictOf({ status, alerts, notices, check }) {
  if (alerts.length) {
    return { tone: "bad", heading: "Something was lost", text: `${count(alerts.length, "open alert")}. You see what will happen before anything is changed.` };
  }
  if (!check) return { tone: "plain", heading: "Checking…", text: "Ark is comparing your agent with its last backup." };
  if (status.healthy && !unsaved(check).length) {
    const heading = notices.length ? `Protected, with ${count(notices.length, "notice")}` : "Protected";
    return { tone: offsite(status).tone === "bad" ? "warn" : "good", heading, text: status.summary };
  }
  const text = status.alerts.length ? "Another profile has lost something." : "Your backups are not as they should be. The reasons are below.";
  return { tone: "warn", heading: "Needs attention", text };
}

/** `alerts` and `notices` are those of this profile, and of the home as a whole. */
export function Verdict({ status, alerts, notices, check, canUndo }) {
  const { profile, backUp, preview } = usePage();
  return h("section", { className: "ark-card", "aria-label": "Status" },
    h(Hero, verdictOf({ status, alerts, notices, check }),
      canUndo && h(Action, { look: "quiet", onClick: () => preview("undo", { profile }) }, "Undo last restore…"),
      h(Action, { onClick: backUp }, "Back up now")),
    h(Facts, { status }),
    h(Notes, { status, check }));
}

export function Welcome() {
  const step = (name, text) => h("div", null, h("dt", null, name), h("dd", null, h(Sentence, { text })));
  return h("section", { className: "ark-card" },
    h(Hero, { tone: "plain", heading: "No backups yet", text: "Nothing in this home could be brought back today." },
      h(Action, { look: "main", onClick: usePage().backUp }, "Back up now")),
    h("dl", { className: "ark-facts" },
      step("1. Back up", "Memory, skills, jobs, chats and keys go into an encrypted backup on this machine."),
      step("2. Keep it going", "For a schedule, an off-site copy and a recovery kit, run: ark setup"),
      step("3. Take things back", "Every change shows here, with a button that reverts it.")));
}

const HEADINGS = {
  unlinked: "Ark is not connected",
  no_repository: "The repository is missing",
  wrong_passphrase: "The repository is locked",
  unreachable: "The repository cannot be reached",
  timeout: "Ark did not answer",
};

export const Unavailable = ({ error, retry }) =>
  h("section", { className: "ark-card", role: "alert" },
    h(Hero, { tone: "bad", heading: HEADINGS[error.code] ?? "Backups cannot be checked", text: error.message },
      h(Button, { onClick: retry }, "Try again")));
