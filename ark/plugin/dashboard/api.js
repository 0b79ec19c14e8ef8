// Asking Ark, by way of the plugin's routes.
import { request } from "./host.js";
import { useEffect, useState } from "./react.js";

export const NO_CONTACT = "dashboard"; // the code of an error that is not Ark's own

export const query = (path, values) =>
  `${path}?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

/** Resolves to Ark's answer, or to {error: {code, message}}. It never rejects. */
export async function ask(path, body) {
  try {
    return await request(path, body);
  } catch (error) {
    const said = String(error?.message ?? error);
    const message = /^40[45]/.test(said)
      ? "Hermes has not loaded Ark's routes. Restart it after `ark plugin install`. " +
        "If the home was wiped, run `ark restore all` in a terminal."
      : `Hermes did not answer (${said.slice(0, 200)}).`;
    return { error: { code: NO_CONTACT, message } };
  }
}

/**
 * Gives the answer, which is null at first, and whether it is still that to an earlier question.
 * It asks again when the path, the body or `stamp` changes. With no path it asks nothing.
 */
export function useAnswer(path, body, stamp) {
  const question = JSON.stringify([path, body, stamp]);
  const [last, setLast] = useState({ answer: null });
  useEffect(() => {
    let wanted = Boolean(path);
    if (wanted) ask(path, body).then((answer) => wanted && setLast({ question, answer }));
    return () => {
      wanted = false;
    };
  }, [question]);
  return [last.answer, last.question !== question];
}
