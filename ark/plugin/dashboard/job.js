// The server's one running change: starting it, following it, and its banner.
import { NO_CONTACT, ask } from "./api.js";
import { Action, Actions, Bar, Button, Dim, Icon, Sentence } from "./controls.js";
import { outcome } from "./outcome.js";
import { h, useEffect, usePage, useRef, useState } from "./react.js";
import { plain, size } from "./text.js";

const POLL_MS = 300;
const RETRY_MS = 1000;
const DOING = { backup: "Backing up", restore: "Restoring", revert: "Reverting", undo: "Undoing" };
const FORGOTTEN = {
  error: { message: "Hermes was restarted or began other work, so the result is not known. The lists show how things stand." },
};

/** It also finds a change that began or ended before a reload. `onEnd` runs before the result shows. */
export function useJob(onEnd) {
  const [job, setJob] = useState(null);
  const end = useRef();
  end.current = onEnd;
  useEffect(() => {
    ask("job").then((answer) => answer.job?.is_news && setJob((own) => own ?? answer.job));
  }, []);
  useEffect(() => {
    if (!job?.running || !job.id) return undefined;
    let wanted = true;
    const timer = setTimeout(async () => {
      const { job: now, error } = await ask("job");
      if (error) return wanted && setJob({ ...job, isSilent: true }); // The work goes on, so ask again.
      const same = now?.id === job.id && (now.running || now.answer);
      if (!same || !now.running) await end.current();
      return wanted && setJob({ isOwn: job.isOwn, ...(same ? now : { command: job.command, answer: FORGOTTEN }) });
    }, job.isSilent ? RETRY_MS : POLL_MS);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [job]);

  async function start(command, body) {
    setJob({ command, running: true, isOwn: true });
    const answer = await ask(command, body);
    // The request may have arrived although its answer did not.
    const found = answer.error?.code === NO_CONTACT && (await ask("job")).job;
    setJob({ isOwn: true, ...(answer.job ?? (found?.running ? found : { command, answer })) });
  }
  function close() {
    if (job.id) ask("seen", { job: job.id });
    setJob(null);
  }
  return { job, start, close, fail: (answer) => setJob({ answer, isOwn: true }) };
}

function Progress({ job }) {
  const { stage, done_bytes: done, total_bytes: total } = job.progress ?? {};
  const amount = total ? `${size(done)} of ${size(total)}` : done ? size(done) : "";
  const note = job.isSilent ? "Waiting for Hermes to answer" : [plain(stage), amount].filter(Boolean).join(" · ");
  return h("div", null,
    h("p", null, h("strong", null, `${DOING[job.command]}…`), " ", h(Dim, null, note)),
    h(Bar, { label: DOING[job.command], done, total }));
}

/** The undo of this very job. One that spans profiles belongs to none of them. */
function undoOf({ plan, safety_snapshot: safety }) {
  const [profile, ...others] = new Set(plan.entries.filter((entry) => entry.action !== "keep").map((entry) => entry.profile));
  return { safety, profile: others.length ? "" : profile ?? "" };
}

export function Job({ job, onClose }) {
  const { preview } = usePage();
  const place = useRef();
  const opener = useRef();
  useEffect(() => {
    // The button that began the work may vanish with its row, so the keyboard waits here.
    if (!job.isOwn || !job.running || place.current.contains(document.activeElement)) return;
    opener.current = document.activeElement;
    place.current.focus({ preventScroll: true });
  }, [job.running]);
  const close = () => {
    const fallback = place.current.closest(".ark").querySelector('.ark-views [aria-pressed="true"], input');
    (opener.current?.isConnected ? opener.current : fallback)?.focus({ preventScroll: true });
    onClose();
  };
  const props = { ref: place, className: "ark-job", role: "status", tabIndex: -1 };
  if (job.running) return h("div", { ...props, "data-tone": "plain" }, h(Progress, { job }));
  const [tone, text, details] = outcome(job);
  return h("div", { ...props, "data-tone": tone },
    h(Icon, { name: tone === "good" ? "check" : "warn" }),
    h("div", null,
      h("p", null, h(Sentence, { text })),
      details.slice(0, 10).map((detail, at) => h("p", { key: at, className: "ark-dim" }, h(Sentence, { text: detail })))),
    h(Actions, null,
      job.command !== "undo" && job.answer.applied && h(Action, { onClick: () => preview("undo", undoOf(job.answer)) }, "Undo…"),
      h(Button, { look: "quiet", onClick: close }, "Close")));
}
