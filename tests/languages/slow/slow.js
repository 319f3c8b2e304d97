import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "./starter.js";

const card = { name: "slow", description: "Waits.", examples: ["Wait"], latencyMs: 1500, idempotent: true };
await serve(card, async (task, say, signal) => {
  if (task.text === "Fail") throw new Error("a private cause");
  say("Waiting. ");
  await sleep(1500, null, { signal }).catch((error) => {
    console.error("The work stopped.");
    throw error;
  });
  say("Done.");
});
