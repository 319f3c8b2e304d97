import { call } from "../api.js";
import { h, show } from "../dom.js";
import { amount, count, moment, percent, secondsAt, secondsIn, span, words } from "../format.js";
import { planGraph } from "../graph.js";
import { live } from "../live.js";
import { badge, button, empty, facts, heading, note, panel } from "../parts.js";
import { timeline } from "../timeline.js";

const UNDER_WAY = ["STATUS_RUNNING", "STATUS_AWAITING_APPROVAL"];

export function run(view, { parameters, signal, isOperator }) {
  const runId = parameters.id ?? "";
  let hasEnded = false;
  const refresh = live(signal, async () => {
    if (hasEnded) return;
    try {
      const { answer } = await call("GetRun", { runId }, signal);
      hasEnded = !UNDER_WAY.includes(answer.status);
      show(view, top(answer), content(answer));
    } catch (error) {
      if (!["NOT_FOUND", "INVALID_ARGUMENT"].includes(error.code)) throw error;
      show(view, empty("No such run", h("p", error.message)));
    }
  });

  async function cancel() {
    await call("CancelRun", { runId });
    await refresh();
  }
  const top = (answer) =>
    heading(
      ["Run ", badge(answer.status)],
      h("code", answer.runId),
      isOperator &&
        answer.status === "STATUS_AWAITING_APPROVAL" &&
        h("a.button.primary", { href: "#/approvals" }, "Review"),
      !hasEnded && button("Cancel run", cancel),
      answer.traceUrl &&
        h("a.button.plain", { href: answer.traceUrl, target: "_blank", rel: "noreferrer" }, "Open in Jaeger"),
    );
}

function content(answer) {
  const steps = answer.steps.map((step) => stepDetails(step, answer));
  return [
    panel(
      "Route",
      h("code", answer.routeReason),
      h(
        "div.stack.tight",
        h("p.lead", answer.routeDetail),
        facts([
          ["Started", moment(secondsAt(answer.startTime))],
          ["Time", span(secondsIn(answer.duration))],
          ["Tier", words(answer.tier)],
          ["Confidence", percent(answer.confidence)],
          ["Cost", amount(answer.cost)],
          ["Model calls", count(answer.modelCalls)],
          ["Caller", answer.caller],
          ["Trace", h("code", answer.traceId)],
        ]),
      ),
    ),
    answer.steps.length
      ? [
          panel("Plan", "", planGraph(answer.steps)),
          panel("Attempts", "", timeline(answer)),
          h("div.columns.halves", panel("Steps", "", steps), reply(answer)),
        ]
      : reply(answer),
  ];
}

function reply({ text, data, undone, steps, status }) {
  const isSummary = !UNDER_WAY.includes(status) && !steps.some((step) => step.task);
  const lacking = isSummary
    ? "Only a summary of this run is kept. Ask with record to keep its text too."
    : "There is no text.";
  return panel(
    "Answer",
    "",
    h(
      "div.stack.tight",
      undone.map((sentence) => note("warn", sentence)),
      text ? h("div.prose", text) : h("p.muted", lacking),
      data && h("pre", data),
    ),
  );
}

function stepDetails(step, answer) {
  return h(
    "div.step.stack.tight",
    { "data-key": step.id },
    h(
      "div.row",
      h("b", `${step.id} · ${step.expert || step.capability}`),
      badge(step.status),
      h("span.spacer"),
      h("code.muted", step.routeReason),
    ),
    step.task && h("p.prose", step.task),
    step.routeDetail && step.routeDetail !== answer.routeDetail && h("p.muted", step.routeDetail),
    step.problem && note("warn", step.problem),
    step.crossCheck && note("plain", step.crossCheck),
    step.approvals.map((approval) =>
      note(
        "plain",
        approval.question,
        " ",
        approval.verdict !== "VERDICT_UNSPECIFIED" && badge(approval.verdict),
        approval.decidedBy && ` by ${approval.decidedBy}`,
        approval.comment && `: ${approval.comment}`,
      ),
    ),
    (step.text || step.data) &&
      h("details", h("summary", "Its output"), h("pre", [step.text, step.data].filter(Boolean).join("\n\n"))),
  );
}
