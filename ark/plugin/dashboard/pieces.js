// What the pieces of a home are called.
import KINDS from "./kinds.js";
import { capital, count, plain } from "./text.js";

const NOUNS = { files: ["file", "files"], outside: ["file", "files"], profiles: ["profile", "profiles"], secrets: ["key", "keys"] };
const TITLES = { secrets: "Keys", files: "Other files", outside: "Outside the home" };

const nouns = (piece) => KINDS[piece]?.nouns ?? NOUNS[piece];

export const PIECES = [...Object.keys(KINDS), "files"];
export const kindOf = (piece) => KINDS[piece];
export const title = (piece) => TITLES[piece] ?? (KINDS[piece]?.title || capital(plain(piece)));

/** The word for one of the piece's items, or for a piece that is one thing, such as the soul. */
export const noun = (piece) => nouns(piece)?.[0] ?? plain(piece);
export const isOneThing = (piece) => !nouns(piece);
export const items = (number, piece) => (nouns(piece) ? count(number, ...nouns(piece)) : `the ${plain(piece)}`);

/** The selector of a file. The dot keeps a leading tilde from meaning the user's own folder. */
export const fileSelector = (path) => (path.startsWith("/") ? `file:${path}` : `file:./${path}`);

export function grouped(list, key) {
  const groups = new Map();
  for (const each of list) {
    if (!groups.has(key(each))) groups.set(key(each), []);
    groups.get(key(each)).push(each);
  }
  return [...groups];
}

export const totals = (entries) =>
  grouped(entries, (entry) => entry.piece)
    .map(([piece, some]) => items(some.length, piece))
    .join(", ");
