// Keeping the status, the snapshots and the lost list up to date.
import { NO_CONTACT, ask, query } from "./api.js";
import { useCallback, useEffect, useRef, useState } from "./react.js";

const REFRESH_MS = 30_000;

/** When Hermes does not answer, the last overview stays, with that error beside it. */
function useRefreshed(profile) {
  const [overview, setOverview] = useState(null);
  const latest = useRef(null);
  const refresh = useCallback(async () => {
    const mine = ask(query("overview", { profile })).then((answer) => {
      if (latest.current !== mine) return latest.current; // Whoever waits, waits for the newer one.
      return setOverview((old) => (answer.error?.code === NO_CONTACT ? { ...old, ...answer } : answer));
    });
    latest.current = mine;
    await mine;
  }, [profile]);
  return [overview, refresh];
}

/**
 * The overview speaks as of the newest snapshot. So whenever the user arrives or returns, Ark
 * first compares that with the live home. `check` is null until it has, and then its answer.
 */
export function useOverview(profile) {
  const [overview, refresh] = useRefreshed(profile);
  const [check, setCheck] = useState(null);
  const turns = useRef({ asked: 0, running: false });
  const recheck = useCallback(async () => {
    const turn = turns.current;
    turn.asked += 1;
    if (turn.running) return;
    turn.running = true;
    setCheck(null);
    let answer;
    for (let served = 0; served !== turn.asked; ) {
      served = turn.asked;
      [answer] = await Promise.all([ask("check", {}), refresh()]);
      if (answer.saved) await refresh();
    }
    turn.running = false;
    setCheck(answer);
  }, [refresh]);

  useEffect(() => {
    recheck();
    const timer = setInterval(() => document.hidden || refresh(), REFRESH_MS);
    let wasAway = false;
    const leave = () => {
      wasAway = true;
    };
    const arrive = () => {
      if (!document.hidden && wasAway) recheck();
      wasAway = document.hidden;
    };
    const listeners = [[window, "blur", leave], [window, "focus", arrive], [document, "visibilitychange", arrive]];
    for (const [target, name, listener] of listeners) target.addEventListener(name, listener);
    return () => {
      clearInterval(timer);
      for (const [target, name, listener] of listeners) target.removeEventListener(name, listener);
    };
  }, [recheck, refresh]);
  return { overview, check, refresh, recheck };
}
