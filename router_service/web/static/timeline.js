// Every attempt of a run, on one axis of time.

import { h } from "./dom.js";
import { amount, secondsAt, secondsIn, span, words } from "./format.js";
import { badge, table, toneOf } from "./parts.js";

export function timeline(answer) {
  const began = secondsAt(answer.startTime);
  const length = secondsIn(answer.duration) ?? 0;
  const attempts = answer.steps
    .flatMap((step) =>
      step.attempts.map((attempt, position) => {
        const from = Math.max(0, secondsAt(attempt.startTime) - began);
        return {
          ...attempt,
          step: step.id,
          position,
          from,
          seconds: secondsIn(attempt.duration) ?? Math.max(0, length - from),
        };
      }),
    )
    .sort((one, other) => one.from - other.from);
  if (!attempts.length) return h("p.muted", "No expert has been called.");

  const whole = Math.max(length, ...attempts.map(({ from, seconds }) => from + seconds));
  const share = (seconds) => `${(100 * seconds) / whole}%`;
  return h(
    "div.timeline",
    table(
      ["Step", "Expert", `From 0 to ${span(whole)}`, ">Time", ">Cost", "Outcome"],
      attempts.map((attempt) => {
        const outcome = attempt.outcome || "running";
        const style = { marginLeft: `min(${share(attempt.from)}, 100% - 3px)`, width: share(attempt.seconds) };
        return [
          `${attempt.step} ${attempt.position}`,
          attempt.step,
          [
            h("b", { title: `Version ${attempt.version}, instance ${attempt.instance}` }, attempt.expert),
            h("p.muted.small", words(attempt.routeReason)),
          ],
          [
            h("div.track", { title: `Began after ${span(attempt.from)}` }, h(`span.${toneOf(outcome)}`, { style })),
            attempt.problem && h("p.muted.small", attempt.problem),
          ],
          span(attempt.seconds),
          amount(attempt.cost),
          badge(outcome),
        ];
      }),
    ),
  );
}
