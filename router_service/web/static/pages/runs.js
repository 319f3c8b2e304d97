import { call } from "../api.js";
import { h, show } from "../dom.js";
import { amount, moment, secondsAt, secondsIn, span, words } from "../format.js";
import { live } from "../live.js";
import { badge, choice, empty, field, heading, runLink, runsLink, table, valuesOf } from "../parts.js";

const PAGE = 30;
const STILL_MS = 2000;
const FILTERS = ["status", "tier", "expert", "routeReason", "caller"];
const STATUSES = [
  "COMPLETED",
  "PARTIAL",
  "FAILED",
  "NEEDS_INPUT",
  "AWAITING_APPROVAL",
  "RUNNING",
  "OUT_OF_SCOPE",
  "CANCELLED",
];

const options = (prefix, names) => [["", "any"], ...names.map((name) => [`${prefix}_${name}`, words(name)])];
const given = (values) =>
  Object.fromEntries(FILTERS.map((name) => [name, values[name]?.trim()]).filter(([, value]) => value));

export function runs(view, { parameters, signal }) {
  let filters = given(parameters);
  let { before } = parameters;
  let pointedAt = -Infinity;
  const list = h("div.stack", { onpointermove: () => (pointedAt = performance.now()) });

  function apply(event) {
    event.preventDefault();
    [filters, before] = [given(valuesOf(event.currentTarget)), undefined];
    history.replaceState(null, "", runsLink(filters));
    pointedAt = -Infinity;
    refresh();
  }
  function find(event) {
    event.preventDefault();
    location.hash = runLink(valuesOf(event.currentTarget).id.trim());
  }
  const text = (name) => h("input", { name, value: filters[name], placeholder: "any", autocomplete: "off" });
  show(
    view,
    heading(
      "Runs",
      "Where each request went, and why. Newest first.",
      h(
        "form",
        { onsubmit: find },
        h("input", {
          name: "id",
          type: "search",
          required: true,
          placeholder: "Go to a run id",
          "aria-label": "Run id",
        }),
      ),
    ),
    h(
      "form.row.controls.filters",
      { onchange: apply, onsubmit: apply },
      field("Status", choice("status", options("STATUS", STATUSES), filters.status)),
      field("Tier", choice("tier", options("TIER", ["LOW", "MEDIUM", "HIGH"]), filters.tier)),
      field("Expert", text("expert")),
      field("Route reason", text("routeReason")),
      field("Caller", text("caller")),
    ),
    list,
  );

  const refresh = live(signal, async () => {
    // A row that moved just as somebody reached for it would open the wrong run.
    if (list.firstChild && performance.now() - pointedAt < STILL_MS) return;
    const { runs: found } = await call("ListRuns", { ...filters, before, limit: PAGE }, signal);
    show(
      list,
      found.length ? h("div.panel", runTable(found)) : nothing(Object.keys(filters).length > 0 || before),
      h(
        "div.row",
        before && h("a", { href: runsLink(filters) }, "← Newest"),
        h("span.spacer"),
        found.length === PAGE && h("a", { href: runsLink({ ...filters, before: found.at(-1).startTime }) }, "Older →"),
      ),
    );
  });
}

function runTable(found) {
  return table(
    ["Started", "Status", "Tier", "Experts", "Route reason", "Caller", ">Time", ">Cost"],
    found.map((run) => [
      run.runId,
      h("a.nowrap", { href: runLink(run.runId) }, moment(secondsAt(run.startTime))),
      badge(run.status),
      words(run.tier),
      run.steps.map((step) => step.expert || step.capability).join(", ") || h("span.muted", "none"),
      h("code", { title: run.routeDetail }, run.routeReason),
      run.caller,
      span(secondsIn(run.duration)),
      amount(run.cost),
    ]),
  );
}

function nothing(isFiltered) {
  return isFiltered
    ? empty(
        "No run matches",
        h("p", "Names and reasons must match whole. ", h("a", { href: "#/runs" }, "Clear the filters")),
      )
    : empty(
        "No runs yet",
        h("p", "Each request leaves one here. Try the ", h("a", { href: "#/playground" }, "playground"), "."),
      );
}
