// The tab: its state, and the order of its parts.
import { Charts } from "./charts.js";
import { Confirm } from "./confirm.js";
import { Bar, Card, Fragment, ask, h, useCallback, useEffect, useRef, useState } from "./kit.js";
import { Alerts, Lost, Notices } from "./losses.js";
import { Job, Unavailable, Verdict } from "./status.js";
import { Timeline } from "./timeline.js";

const REFRESH_MS = 30_000;
const POLL_MS = 300;

function surroundings() {
  const background = getComputedStyle(document.documentElement).getPropertyValue("--background-base");
  const [red, green, blue] = (background.match(/[\da-f]{2}/gi) ?? []).map((hex) => parseInt(hex, 16));
  return {
    light: 0.3 * red + 0.6 * green + 0.1 * blue > 140,
    profile: new URLSearchParams(location.search).get("profile") ?? "",
  };
}

/** Hermes tells a plugin of neither a new theme nor another profile, so look. */
function useSurroundings() {
  const [seen, setSeen] = useState(surroundings);
  useEffect(() => {
    const timer = setInterval(() => {
      const now = surroundings();
      setSeen((old) => (old.light === now.light && old.profile === now.profile ? old : now));
    }, 250);
    return () => clearInterval(timer);
  }, []);
  return seen;
}

function useOverview(profile) {
  const [overview, setOverview] = useState(null);
  const latest = useRef(0);
  const refresh = useCallback(async () => {
    const turn = ++latest.current;
    const answer = await ask(`overview?${new URLSearchParams({ profile })}`);
    if (turn === latest.current) setOverview(answer);
  }, [profile]);
  useEffect(() => {
    refresh();
    const whenSeen = () => document.hidden || refresh();
    const timer = setInterval(whenSeen, REFRESH_MS);
    document.addEventListener("visibilitychange", whenSeen);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", whenSeen);
    };
  }, [refresh]);
  return [overview, refresh];
}

const NO_ANSWER = {
  error: { message: "Contact with the dashboard's server was lost. To see how it ended, run: ark status" },
};

/** The server's one running change, also when it began before a reload. */
function useJob(refresh) {
  const [job, setJob] = useState(null);
  useEffect(() => {
    ask("job").then((answer) => answer.job?.running && setJob(answer.job));
  }, []);
  useEffect(() => {
    if (!job?.running) return undefined;
    let wanted = true;
    const timer = setTimeout(async () => {
      const now = (await ask("job")).job;
      const same = now?.id === job.id && (now.running || now.answer);
      if (!same || !now.running) await refresh(); // so that the result and the page agree
      if (wanted) setJob(same ? now : { ...job, running: false, answer: NO_ANSWER });
    }, POLL_MS);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [job, refresh]);
  return [job, setJob];
}

function Profile({ name }) {
  const [overview, refresh] = useOverview(name);
  const [job, setJob] = useJob(refresh);
  const [request, setRequest] = useState(null);
  const [chosen, choose] = useState(null);

  if (!overview) {
    return h(Card, { className: "ark-loading" }, "Asking Ark…", h(Bar, { label: "Loading" }));
  }
  const { profile, status, list, lost } = overview;
  // A repository that never was is an empty page. One that cannot be read must never look so.
  const unborn = list?.error?.code === "no_repository" && !status.error && !status.home_name;
  const error = overview.error ?? status.error ?? (!unborn && list.error);

  const start = async (command, body) => {
    setRequest(null);
    const answer = await ask(command, body);
    setJob(answer.job ?? { command, running: false, answer });
  };
  const actions = {
    busy: Boolean(job?.running),
    backup: () => start("backup", {}),
    restore: (body) => setRequest({ command: "restore", body }),
    undo: () => setRequest({ command: "undo", body: {} }),
    dismiss: async (alert) => {
      const answer = await ask("dismiss", { alert: alert.id });
      if (answer.error) setJob({ command: "dismiss", running: false, answer });
      await refresh();
    },
  };
  const banner = job && h(Job, { job, actions, onClose: () => setJob(null) });
  if (error) return h(Fragment, null, banner, h(Unavailable, { error, refresh }));

  const snapshots = list.snapshots ?? [];
  const line = snapshots.filter((snapshot) => snapshot.kind !== "safety");
  const selected = line.find((snapshot) => snapshot.id === chosen) ?? line[0];
  const history = { profile, line, selected, choose, actions };
  return h(Fragment, null,
    h(Verdict, { status, snapshots, actions, empty: !line.length && !status.home_name }),
    banner,
    h(Alerts, { alerts: status.alerts, profile, actions }),
    h(Notices, { notices: status.notices, profile, actions }),
    line.length > 0 &&
      h(Fragment, null, h(Charts, history), h(Timeline, history), h(Lost, { lost, actions })),
    request && h(Confirm, { request, profile, start, onClose: () => setRequest(null) }));
}

export default function Page() {
  const { light, profile } = useSurroundings();
  return h("div", { className: "ark", "data-light": light },
    h(Profile, { key: profile, name: profile }));
}
