// The theme and the profile that the user has chosen in Hermes.
import { surroundings } from "./host.js";
import { useEffect, useState } from "./react.js";

const LOOK_MS = 250;

/** A canvas turns any colour that CSS can write into numbers. */
function isDark(colour) {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  canvas.fillStyle = colour.trim() || "white";
  canvas.fillRect(0, 0, 1, 1);
  const [red, green, blue] = canvas.getImageData(0, 0, 1, 1).data;
  return 0.3 * red + 0.6 * green + 0.1 * blue < 110;
}

const judged = (seen) => ({ ...seen, isLight: isDark(seen.ink) });

/** Hermes tells a plugin of neither a new theme nor another profile, so this keeps looking. */
export function useSurroundings() {
  const [seen, setSeen] = useState(() => judged(surroundings()));
  useEffect(() => {
    const timer = setInterval(() => {
      const now = surroundings();
      setSeen((old) => (Object.keys(now).every((key) => old[key] === now[key]) ? old : judged(now)));
    }, LOOK_MS);
    return () => clearInterval(timer);
  }, []);
  return seen;
}
