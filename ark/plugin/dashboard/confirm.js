// The preview of a restore, a revert or an undo. Confirming sends the plan's id, so only this plan can run.
import { useAnswer } from "./api.js";
import { Action, Answer, Button, Dim, Quiet, Trouble, useSome } from "./controls.js";
import { Dialog } from "./dialog.js";
import { Conflicts, Plan } from "./plan.js";
import { Fragment, h, useState } from "./react.js";
import { capital, plain } from "./text.js";

const SIDES = { earlier: "Go back to the earlier text", later: "Keep the text as it is now" };
const NOTHING = {
  restore: "There is nothing to restore: the home already has this.",
  revert: "There is nothing to take back.",
  undo: "Nothing of the last restore is left to undo. Skip it, and the next undo goes further back.",
};

function Parts({ parts, leftOut, setLeftOut }) {
  const [some, more] = useSome(parts, 10);
  const toggle = (id) => setLeftOut(leftOut.includes(id) ? leftOut.filter((other) => other !== id) : [...leftOut, id]);
  return h("fieldset", null,
    h("legend", null, "Choose what to take back"),
    some.map(({ id, name, detail }) =>
      h("label", { key: id },
        h("input", { type: "checkbox", checked: !leftOut.includes(id), onChange: () => toggle(id) }),
        h("span", null, plain(name), " ", h(Dim, null, plain(detail).replace(" -> ", " → "))))),
    more,
    h(Button, { look: "link", onClick: () => setLeftOut(leftOut.length ? [] : parts.map((part) => part.id)) },
      leftOut.length ? "Choose all" : "Choose none"));
}

const Sides = ({ prefer, setPrefer }) =>
  h("fieldset", null,
    h("legend", null, "Which should stay?"),
    Object.entries(SIDES).map(([side, label]) =>
      h("label", { key: side },
        h("input", { type: "radio", name: "ark-side", checked: prefer === side, onChange: () => setPrefer(side) }),
        label)));

/** `isLoss` words the dialog as bringing something back. */
export function Confirm({ command, body, isLoss, start, onClose }) {
  const [leftOut, setLeftOut] = useState([]);
  const [prefer, setPrefer] = useState("");
  const [isWidened, setWidened] = useState(false);
  const [offered] = useAnswer(command === "revert" && "parts", body);
  const parts = offered?.parts ?? [];
  const chosen = parts.map((part) => part.id).filter((id) => !leftOut.includes(id));
  const isNone = leftOut.length > 0 && !chosen.length;
  const request = { ...body, ...(leftOut.length && { parts: chosen }), ...(prefer && { prefer }), ...(isWidened && { profile: "" }) };
  const [answer, isOld] = useAnswer(!isNone && command, request);

  const isWaiting = command === "revert" && !offered; // The choice and the plan appear together.
  const plan = isNone || isWaiting ? null : answer?.plan;
  const conflicts = plan?.conflicts ?? [];
  const mustChoose = command === "revert" && conflicts.length > 0 && !prefer;
  const canApply = plan && (command === "undo" || !plan.empty || mustChoose);
  const verb = isLoss ? "Bring back" : capital(command);
  const canWiden = command === "undo" && answer?.error?.code === "not_found" && request.profile;
  const show = () =>
    h("div", { className: "ark-plan", "aria-busy": isOld },
      answer.problems.slice(0, 10).map((problem, at) => h(Trouble, { key: at, error: problem })),
      conflicts.length > 0 && h(Conflicts, { conflicts }, command === "revert" && h(Sides, { prefer, setPrefer })),
      !mustChoose && plan.empty && h(Quiet, null, NOTHING[command]),
      !mustChoose && h(Plan, { plan }));

  return h(Dialog, {
    heading: body.chat ? "Revert all that this chat did" : command === "undo" ? "Undo the last restore or revert" : verb,
    note: "This is a preview. Nothing has changed yet.",
    footnote: canApply && !plan.empty && `Ark saves the present state first${command === "undo" ? "" : ", so you can undo this"}.`,
    closing: answer && !canApply ? "Close" : "Cancel",
    onClose,
    buttons: h(Fragment, null,
      canWiden && h(Button, { onClick: () => setWidened(true) }, "Look in all profiles"),
      canApply && h(Action, { look: "main", disabled: isOld || mustChoose, onClick: () => start(command, { ...request, plan: plan.id }) },
        command === "undo" && plan.empty ? "Skip it" : verb)),
  },
    parts.length > 1 && h(Parts, { parts, leftOut, setLeftOut }),
    isNone ? h(Quiet, null, "Nothing is chosen.") : h(Answer, { answer: isWaiting ? null : answer, label: "Making the preview", show }));
}
