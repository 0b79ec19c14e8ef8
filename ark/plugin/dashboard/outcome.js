// What a finished job did, in words.
import { totals } from "./pieces.js";
import { count, size } from "./text.js";

const DONE = { restore: "Restored", revert: "Reverted", undo: "Undid the change to" };

/** Gives the tone, one sentence, and further lines. */
export function outcome({ command, answer }) {
  if (answer.error?.code === "plan_changed") {
    return ["warn", "Things changed since the preview, so nothing was done. Preview it again.", []];
  }
  if (answer.error) return ["bad", answer.error.message, []];
  const problems = answer.problems.map((problem) => problem.message);
  if (problems.length) return ["warn", `The ${command} finished with ${count(problems.length, "problem")}.`, problems];
  if (command === "backup") {
    const text = answer.unchanged ? "Nothing changed since the last backup." : `Backed up. It took ${size(answer.stored_bytes)} of storage.`;
    return ["good", text, []];
  }
  const done = answer.plan.entries.filter((entry) => entry.action !== "keep");
  const kept = answer.plan.entries.filter((entry) => entry.action === "keep");
  const stays = kept.length ? [`Left as it is now: ${totals(kept)}.`] : [];
  if (!answer.applied || answer.plan.empty) {
    const next = command === "undo" && answer.applied ? " The next undo goes further back." : "";
    return ["warn", `Nothing was changed.${next}`, stays];
  }
  const isReturn = command === "revert" && done.every((entry) => entry.action === "restore");
  const verb = isReturn ? "Brought back" : DONE[command];
  const later = done.some((entry) => ["memory", "soul"].includes(entry.piece)) ? " The agent sees it in its next chat." : "";
  return ["good", `${verb} ${totals(done) || "what the preview showed"}.${later}`, [...stays, ...answer.notes]];
}
