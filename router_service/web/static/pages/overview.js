import { report } from "../api.js";
import { chart, linear, logarithmic, SHARES } from "../chart.js";
import { h, show } from "../dom.js";
import { amount, count, percent, plural, span, words } from "../format.js";
import { live } from "../live.js";
import { empty, heading, meter, note, panel, runsLink, table, tag } from "../parts.js";

const WINDOWS = { "15m": "15 minutes", "1h": "hour", "24h": "24 hours", "7d": "7 days" };
const MOST_ROWS = 12;
const MOST_FLAGS = 3;

export function overview(view, { parameters, signal }) {
  const chosen = Object.hasOwn(WINDOWS, parameters.window) ? parameters.window : "15m";
  const top = () =>
    heading(
      "Overview",
      `The last ${WINDOWS[chosen]}, on all replicas.`,
      h(
        "nav.segments",
        { "aria-label": "Period" },
        Object.keys(WINDOWS).map((name) =>
          h("a", { href: `#/?window=${name}`, "aria-current": name === chosen && "true" }, name),
        ),
      ),
    );
  show(view, top());
  live(signal, async () => {
    const figures = await report(`figures?window=${chosen}`, signal);
    show(view, top(), figures.total.runs ? content(figures) : nothingYet(chosen));
  });
}

function nothingYet(chosen) {
  const command = `curl ${new URL("v1/Ask", location)} --json '{"text": "Refund invoice 1042"}'`;
  return empty(
    `No requests in the last ${WINDOWS[chosen]}`,
    h(
      "p",
      "Figures appear here seconds after the first one. Send one from the ",
      h("a", { href: "#/playground" }, "playground"),
      ", or from a terminal:",
    ),
    h("pre", command),
  );
}

function content(figures) {
  const flagged = figures.experts.filter((expert) => expert.flagged);
  return [
    flagged.length > 0 &&
      h(
        "div.stack.tight",
        { "data-key": "flags" },
        flagged
          .slice(0, MOST_FLAGS)
          .map((expert) =>
            note(
              "bad",
              h("b", expert.name),
              ` succeeds on ${percent(expert.firstAttemptRate)} of first attempts, which is under ${percent(figures.flaggedUnder)}. `,
              h("a", { href: runsLink({ expert: expert.name }) }, "See its runs"),
            ),
          ),
        flagged.length > MOST_FLAGS && note("bad", `${count(flagged.length)} experts are flagged in all.`),
      ),
    h("div.columns.four", headlines(figures)),
    h(
      "div.columns.three",
      Object.keys(figures.targets).map((tier) => latency(figures, tier)),
    ),
    h("div.columns.wide-narrow", byExpert(figures), byReason(figures)),
  ];
}

function headlines({ intervals, total, width, flaggedUnder }) {
  const starts = intervals.map((each) => each.start);
  const over = (name) => intervals.map((each) => each[name] ?? null);
  const undone = ({ statuses = {} }) => (statuses.failed ?? 0) + (statuses.partial ?? 0);
  const figure = (title, value, remark, drawing) =>
    panel(title, "", h("p.figure", value), h("p.muted.small", remark), chart({ title, starts, ...drawing }));
  return [
    figure("Requests", count(total.runs), `Each bar is ${span(width)}`, {
      series: [
        { name: "Requests", tone: "busy", kind: "bars", values: over("runs") },
        { name: "Failed or partial", tone: "bad", kind: "bars", values: intervals.map(undone) },
      ],
      scale: linear([2, ...over("runs")]),
      label: count,
    }),
    figure(
      "Success rate",
      percent(total.successRate),
      `${count(undone(total))} failed or partial, ${count(total.statuses.out_of_scope ?? 0)} out of scope`,
      {
        series: [{ name: "Success", tone: "good", kind: "area", values: over("successRate") }],
        scale: SHARES,
        label: percent,
      },
    ),
    figure(
      "First-attempt success",
      percent(total.firstAttemptRate),
      `An expert is flagged under ${percent(flaggedUnder)}`,
      {
        series: [{ name: "First attempt", tone: "good", kind: "area", values: over("firstAttemptRate") }],
        scale: SHARES,
        label: percent,
      },
    ),
    figure("Cost a request", amount(total.costPerRun), `${percent(total.modelShare)} needed the language model`, {
      series: [{ name: "Cost", tone: "busy", kind: "area", values: over("costPerRun") }],
      scale: linear(over("costPerRun")),
      label: amount,
    }),
  ];
}

function latency({ intervals, total, targets }, tier) {
  const title = `Latency, ${tier} tier`;
  const whole = total.latency[tier];
  if (!whole) return panel(title, `target ${span(targets[tier])}`, h("p.muted.blank", "No request took this tier."));
  const series = [
    ["Median", "median", "busy"],
    ["p95", "p95", "other"],
  ].map(([name, key, tone]) => ({ name, tone, values: intervals.map((each) => each.latency?.[tier]?.[key] ?? null) }));
  const reading = (name, value, tone) => h("div", h("dt", tone && h(`span.swatch.${tone}`), name), h("dd", value));
  return panel(
    title,
    plural(whole.runs, "request"),
    h(
      "dl.facts.readings",
      reading("Median", span(whole.median), "busy"),
      reading("p95", span(whole.p95), "other"),
      reading("p99", span(whole.p99)),
      reading("In target", percent(whole.withinTarget)),
    ),
    chart({
      title,
      starts: intervals.map((each) => each.start),
      series,
      scale: logarithmic([targets[tier], ...series.flatMap((each) => each.values)]),
      label: span,
      mark: { value: targets[tier], name: `target ${span(targets[tier])}` },
    }),
  );
}

function byExpert({ experts }) {
  const calls = experts.reduce((sum, expert) => sum + expert.calls, 0);
  const shown = experts.filter((expert, rank) => rank < MOST_ROWS || expert.flagged);
  return panel(
    "Traffic by expert",
    shown.length < experts.length ? `${shown.length} of ${count(experts.length)}` : "",
    !experts.length
      ? h("p.muted.blank", "No expert was called.")
      : table(
          ["Expert", "Share of calls", ">Calls", ">Failed", ">First attempt", ">Cost"],
          shown.map((expert) => [
            expert.name,
            h("a", { href: runsLink({ expert: expert.name }) }, expert.name),
            meter(expert.calls / calls),
            count(expert.calls),
            count(expert.failures),
            expert.flagged ? tag(`${percent(expert.firstAttemptRate)} · low`, "bad") : percent(expert.firstAttemptRate),
            amount(expert.cost),
          ]),
        ),
  );
}

function byReason({ reasons, total }) {
  return panel(
    "Traffic by route reason",
    "",
    table(
      ["Reason", "Share", ">Requests"],
      Object.entries(reasons)
        .sort(([, one], [, other]) => other - one)
        .map(([reason, runs]) => [
          reason,
          h("a", { href: runsLink({ routeReason: reason }) }, words(reason)),
          meter(runs / total.runs),
          count(runs),
        ]),
    ),
  );
}
