// The pieces that pages share.

import { h, show } from "./dom.js";
import { words } from "./format.js";

const TONES = {
  good: ["completed", "ok", "ready", "approved", "promoted"],
  bad: [
    "failed",
    "degraded",
    "unknown",
    "tripped",
    "unavailable",
    "ejected",
    "error",
    "timeout",
    "lost",
    "unreachable",
    "invalid answer",
    "rolled back",
    "rejected",
  ],
  warn: ["partial", "awaiting approval", "needs input", "busy", "declined", "refused input", "held", "expired"],
  busy: ["running", "rolling"],
};
const TOAST_MS = 6000;
let toastTimer;

export function toneOf(code) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(words(code))) ?? "plain";
}

export const badge = (code) => h(`span.badge.${toneOf(code)}`, words(code));
export const tag = (text, tone = "plain") => h(`span.tag.${tone}`, text);
export const note = (tone, ...content) => h(`p.note.${tone}`, content);
export const runsLink = (filters) => `#/runs?${new URLSearchParams(filters)}`;
export const runLink = (id) => `#/run?${new URLSearchParams({ id })}`;

export function heading(title, lead, ...actions) {
  return h("div.heading", h("div", h("h1", title), h("p.muted", lead)), h("div.row", actions));
}

export function panel(title, aside, ...content) {
  return h("section.panel", { "data-key": title }, h("header", h("h2", title), h("span.muted", aside)), content);
}

export function empty(title, ...advice) {
  return h("div.empty", { "data-key": title }, h("h2", title), advice);
}

/** A heading that starts with ">" is that of a column of numbers. */
export function table(headings, rows) {
  const cell = (name, column) => `${name}${headings[column].startsWith(">") ? ".number" : ""}`;
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((text, column) => h(cell("th", column), { scope: "col" }, text.replace(">", ""))),
        ),
      ),
      h(
        "tbody",
        rows.map(([key, ...cells]) =>
          h(
            "tr",
            { "data-key": key },
            cells.map((each, column) => h(cell("td", column), each)),
          ),
        ),
      ),
    ),
  );
}

/** Pairs with no value are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function meter(share, tone = "busy") {
  return h(
    "span.meter",
    { "aria-hidden": "true" },
    h(`span.${tone}`, { style: { width: `${100 * Math.min(1, Math.max(0, share))}%` } }),
  );
}

export const field = (label, control) => h("label.field", h("span", label), control);

export function choice(name, options, chosen = "") {
  return h(
    "select",
    { name },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

export function toast(message, tone = "good") {
  const place = document.getElementById("toast");
  show(place, h(`p.${tone}`, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(place), TOAST_MS);
}

/** An event handler that runs `work` once at a time, and shows the sentence that it returns, or its error. */
export function acting(work) {
  return async (event) => {
    event.preventDefault();
    const source = event.currentTarget;
    if (source.working) return;
    source.working = true;
    try {
      const outcome = await work(source);
      if (outcome) toast(outcome);
    } catch (error) {
      if (error.name !== "AbortError") toast(error.message, "bad");
    } finally {
      source.working = false;
    }
  };
}

export const button = (text, work, kind = "plain") =>
  h(`button.${kind}`, { type: "button", "data-key": text, onclick: acting(work) }, text);
export const valuesOf = (form) => Object.fromEntries(new FormData(form));
