import { call, stream } from "../api.js";
import { h, show } from "../dom.js";
import { amount, percent, secondsIn, span, words } from "../format.js";
import { planGraph } from "../graph.js";
import {
  acting,
  badge,
  button,
  choice,
  empty,
  facts,
  field,
  heading,
  meter,
  note,
  panel,
  runLink,
  table,
  valuesOf,
} from "../parts.js";
import { teaching } from "./teaching.js";

const TYPING_PAUSE_MS = 250;
const MOST_SUGGESTIONS = 4;
const TIERS = [
  ["TIER_UNSPECIFIED", "router's choice"],
  ["TIER_LOW", "low"],
  ["TIER_MEDIUM", "medium"],
  ["TIER_HIGH", "high"],
];

export function playground(view, { signal, isOperator, waitingChanged }) {
  const [suggestions, explanation, outcome, lessons] = [h("div.row"), h("div.stack"), h("div.stack"), h("div.stack")];
  const text = h("textarea", {
    name: "text",
    rows: 3,
    required: true,
    "aria-label": "Request",
    placeholder: "Type a request, and see where it would go",
  });
  let typing;
  let explaining = new AbortController();
  let running = new AbortController();

  const form = h(
    "form.panel.stack.tight",
    {
      onsubmit: acting(ask),
      oninput() {
        clearTimeout(typing);
        typing = setTimeout(explain, TYPING_PAUSE_MS);
      },
      onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit()),
    },
    text,
    suggestions,
    h(
      "div.row.controls",
      field("Tier", choice("tier", TIERS)),
      h(
        "div.spacer",
        field("Conversation id", h("input", { name: "conversation", placeholder: "none", autocomplete: "off" })),
      ),
      h("button.primary", { title: "Ctrl+Enter" }, "Run"),
    ),
  );
  show(
    view,
    heading("Playground", "Typing calls no expert. Run sends a real request, and keeps its text with the run."),
    h("div.columns.halves", h("div.stack", form, outcome), h("div.stack", explanation, lessons)),
  );
  text.focus();
  explain();
  if (isOperator) offerExamples().catch((error) => show(suggestions, h("p.muted", error.message)));

  async function offerExamples() {
    const cards = (await call("ListExperts", {}, signal)).experts.map((expert) => expert.card);
    const examples = [...new Set(cards.flatMap((card) => card.examples.slice(0, 1)))].slice(0, MOST_SUGGESTIONS);
    show(
      suggestions,
      examples.map((example) =>
        button(
          example,
          () => {
            text.value = example;
            text.focus();
            explain();
          },
          "chip",
        ),
      ),
    );
    const capabilities = [...new Set(cards.filter((card) => !card.fallback).map((card) => card.capability))];
    if (capabilities.length)
      await teaching(lessons, { capabilities, request: () => text.value, taught: explain, signal });
  }

  async function explain() {
    explaining.abort();
    const mine = (explaining = new AbortController());
    if (!text.value.trim()) {
      return show(
        explanation,
        empty("Where would it go?", h("p", "The scores, the plan and the choice of expert appear here as you type.")),
      );
    }
    try {
      show(explanation, explained(await call("Explain", { request: valuesOf(form) }, mine.signal)));
    } catch (error) {
      if (!mine.signal.aborted) show(explanation, note("bad", error.message));
    }
  }

  async function ask() {
    running = new AbortController();
    const progress = { steps: new Map(), texts: new Map(), retries: [] };
    const draw = () =>
      show(
        outcome,
        streamed(progress, () => running.abort()),
      );
    draw();
    try {
      const request = { ...valuesOf(form), record: true };
      for await (const { event } of stream("AskStream", { request }, AbortSignal.any([signal, running.signal]))) {
        advance(progress, event);
        draw();
      }
    } catch (error) {
      progress.problem = running.signal.aborted ? "You stopped it." : error.message;
      draw();
    }
    waitingChanged();
  }
}

function advance(progress, { decision, plan, stepStart, stepEnd, text, retry, answer }) {
  progress.run = answer ?? decision ?? progress.run;
  progress.answer = answer;
  if (plan || answer) progress.steps.clear();
  for (const step of (plan ?? answer)?.steps ?? [stepStart ?? stepEnd ?? []].flat()) progress.steps.set(step.id, step);
  if (text) progress.texts.set(text.step, (progress.texts.get(text.step) ?? "") + text.text);
  if (retry) {
    progress.texts.delete(retry.step);
    progress.retries.push(`${retry.problem} Step ${retry.step} went to ${retry.expert} next.`);
  }
}

function streamed({ run, answer, steps, texts, retries, problem }, stop) {
  return panel(
    "Answer",
    !problem && badge(answer?.status ?? "running"),
    h(
      "div.stack.tight",
      h(
        "div.row",
        [...steps.values()].map((step) =>
          h("span.row.progress", `${step.id} · ${step.expert || step.capability}`, badge(step.status)),
        ),
      ),
      h(
        "div.prose.answer",
        { "aria-live": "polite", "aria-busy": String(!answer && !problem) },
        answer ? answer.text : [...texts.values()].join("\n\n"),
      ),
      answer?.data && h("details", h("summary", "Data"), h("pre", answer.data)),
      [...retries, ...(answer?.undone ?? [])].map((sentence) => note("warn", sentence)),
      problem && note("bad", problem),
      h(
        "div.row",
        answer &&
          h(
            "span.muted",
            `${words(answer.tier)} tier · ${span(secondsIn(answer.duration))} · cost ${amount(answer.cost)}`,
          ),
        h("span.spacer"),
        !answer && !problem ? button("Stop", stop) : run && h("a", { href: runLink(run.runId) }, "See the run"),
      ),
    ),
  );
}

function explained({ tier, routeReason, routeDetail, confidence, stage, scores, steps, candidates, undone }) {
  const best = Math.max(...scores.map((each) => each.score), 1e-9);
  const chosen = new Set(steps.map((step) => step.capability));
  return [
    panel(
      "Decision",
      h("code", routeReason),
      h(
        "div.stack.tight",
        h("p.lead", routeDetail),
        facts([
          ["Tier", words(tier)],
          ["Confidence", percent(confidence)],
          ["Stage", stage],
        ]),
        steps.length > 0 && planGraph(steps, { withStatus: false }),
        undone.map((sentence) => note("warn", sentence)),
      ),
    ),
    scores.length > 0 &&
      panel(
        "Scores",
        "",
        table(
          ["Capability", "Fit", ">Score", "Why"],
          scores.map((each) => [
            each.capability,
            h("b", each.capability),
            meter(each.score / best, chosen.has(each.capability) ? "busy" : "plain"),
            each.score.toFixed(2),
            h("span.muted", each.note),
          ]),
        ),
      ),
    candidates.length > 0 &&
      panel(
        "Choice of expert",
        "",
        table(
          ["Expert", ">Expected cost", "Why"],
          candidates.map((each) => [
            `${each.capability} ${each.expert}`,
            h("b", each.expert),
            amount(each.expectedCost),
            h("span.muted", each.note),
          ]),
        ),
      ),
  ];
}
