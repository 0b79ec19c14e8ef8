// Reading a saved chat, also one that was deleted.
import { query, useAnswer } from "./api.js";
import { Action, Answer, Dim, Quiet, useSome } from "./controls.js";
import { Dialog } from "./dialog.js";
import { ChangeLines } from "./diff.js";
import { chatLink } from "./host.js";
import { Fragment, h, usePage } from "./react.js";
import { capital, count, moment, plain } from "./text.js";

const ROLES = { user: "You", assistant: "The agent", tool: "A tool's answer" };

function Message({ message: { role, time, text, tool_calls: calls } }) {
  const head = h(Dim, null, ROLES[role] ?? capital(plain(role)), time && ` · ${moment(time)}`);
  const folded = (summary, content, key) => h("details", { key }, h("summary", null, summary), h("pre", null, plain(content)));
  return h("li", { className: "ark-message", "data-role": role },
    role === "tool" ? folded(head, text) : h(Fragment, null, head, text && h("p", null, plain(text))),
    calls.map((call, at) => folded(h(Dim, null, `Used its ${plain(call.name)} tool`), call.arguments, at)));
}

function Messages({ messages }) {
  const [some, more] = useSome(messages, 100);
  return h(Fragment, null, h("ul", { className: "ark-messages" }, some.map((message, at) => h(Message, { key: at, message }))), more);
}

/**
 * With `change`, a chat that still exists shows the messages which that change took from it.
 * `isCause` says that the chat made changes, and `bringBack` opens the preview of its return.
 */
export function ChatReader({ id, profile: owner, snapshot, change, isCause, bringBack, onClose }) {
  const { profile: own, preview } = usePage();
  const profile = owner || own;
  const [answer] = useAnswer(query("chat", { id, profile, snapshot }));
  const isCut = change && answer?.deleted === false && !snapshot;
  const isUnsaved = isCause && answer?.error?.code === "not_found";
  const link = answer && !answer.deleted && !snapshot && chatLink(id, profile);
  const show = ({ messages }) => (isCut ? h(ChangeLines, { id: change }) : h(Messages, { messages }));
  const amount = answer?.messages && `${answer.deleted ? "A deleted chat" : "A saved chat"} of ${count(answer.messages.length, "message")}.`;
  return h(Dialog, {
    heading: plain(answer?.title) || "Chat",
    note: isCut ? "These messages left the chat." : amount,
    footnote: link && h("a", link, "Open it in Hermes"),
    onClose,
    buttons: h(Fragment, null,
      isCause && h(Action, { onClick: () => preview("revert", { chat: id }) }, "Revert all that this chat did…"),
      bringBack && h(Action, { look: "main", onClick: bringBack }, "Bring back…")),
  },
    isUnsaved ? h(Quiet, null, "No backup holds this chat. The next one saves it, if it is still there.") : h(Answer, { answer, label: "Reading the chat", show }));
}
