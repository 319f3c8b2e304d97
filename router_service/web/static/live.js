// Keeps a page up to date, at a pace that the router does not notice.

import { h, show } from "./dom.js";

const SHORTEST_MS = 3000;
const LONGEST_MS = 30000;
// Two slow replies in a row mean a big or a busy router, so the wait grows with them.
const WAIT_PER_WORK = 25;
const troubles = new Map();

/** Runs `load` now, and again while the tab is visible, until `signal` aborts. Returns a function that runs it at once. */
export function live(signal, load) {
  let timer;
  let lastTook = 0;
  let latest = Promise.resolve();

  async function run() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const began = performance.now();
    try {
      await load();
      noteTrouble(load, null);
    } catch (error) {
      if (error.code === "UNAUTHENTICATED") dispatchEvent(new Event("signedout"));
      else if (!signal.aborted) noteTrouble(load, error.message);
    }
    const took = performance.now() - began;
    const wait = Math.min(LONGEST_MS, Math.max(SHORTEST_MS, WAIT_PER_WORK * Math.min(took, lastTook)));
    lastTook = took;
    timer = setTimeout(() => document.hidden || refresh(), wait);
  }

  // One after another, so that an older reply never replaces a newer one.
  const refresh = () => (latest = latest.then(run));
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  signal.addEventListener("abort", () => noteTrouble(load, null));
  refresh();
  return refresh;
}

function noteTrouble(source, message) {
  if (message) troubles.set(source, message);
  else troubles.delete(source);
  document.body.classList.toggle("stale", troubles.size > 0);
  show(
    document.getElementById("trouble"),
    [...new Set(troubles.values())].map((each) => h("p", each)),
  );
}
