import { call, report } from "../api.js";
import { h, show } from "../dom.js";
import { amount, count, percent, plural, secondsIn, span } from "../format.js";
import { live } from "../live.js";
import {
  acting,
  badge,
  button,
  empty,
  facts,
  field,
  heading,
  meter,
  note,
  panel,
  runsLink,
  table,
  tag,
  valuesOf,
} from "../parts.js";

const MOST_CARDS = 60;
const MOST_LISTED = 20;
const STATES = {
  tripped: "Its breaker is open: it failed too often, and gets only a trial call now and then.",
  unavailable: "No instance is running. Its requests are answered as unavailable.",
};

export function experts(view, { signal }) {
  let known;
  const list = h("div.stack");
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name or capability",
    "aria-label": "Filter",
    oninput: draw,
  });
  show(
    view,
    heading("Experts", "Who can be routed to. Breakers and latency are as this replica sees them.", filter),
    list,
  );

  const refresh = live(signal, async () => {
    // The cards need no store, so they are shown through an outage. The header reports it.
    const optional = (request) => request.catch(() => ({}));
    const [{ experts: all }, { rollouts = [] }, { experts: traffic = [] }] = await Promise.all([
      call("ListExperts", {}, signal),
      optional(call("ListRollouts", {}, signal)),
      optional(report("figures?window=1h", signal)),
    ]);
    known = { all, rollouts, traffic: new Map(traffic.map((each) => [each.name, each])) };
    draw();
  });

  async function change(method, request, outcome) {
    await call(method, request);
    await refresh();
    return outcome;
  }

  function draw() {
    if (!known) return;
    if (!known.all.length) return show(list, noneYet());
    const wanted = filter.value.trim().toLowerCase();
    const needsCare = (expert) =>
      Number(expert.state in STATES || Boolean(known.traffic.get(expert.card.name)?.flagged));
    const matching = known.all
      .filter(({ card }) => `${card.name} ${card.capability}`.toLowerCase().includes(wanted))
      .sort((one, other) => needsCare(other) - needsCare(one));
    const names = new Set(matching.map(({ card }) => card.name));
    const versions = Map.groupBy(known.all, ({ card }) => card.name);
    // A rollout that has ended can still be reversed, for as long as both versions run.
    const rollouts = known.rollouts.filter(({ expert }) => names.has(expert));
    const { current = [], past = [] } = Object.groupBy(rollouts, ({ expert }) =>
      versions.get(expert).length > 1 ? "current" : "past",
    );
    show(
      list,
      current.map((each) => rollout(each, change)),
      h(
        "div.cards",
        { "data-key": "cards" },
        matching
          .slice(0, MOST_CARDS)
          .map((each) =>
            expertCard(each, known.traffic.get(each.card.name), versions.get(each.card.name).length, change),
          ),
      ),
      !matching.length && empty("No expert matches"),
      matching.length > MOST_CARDS &&
        h("p.muted", `Showing ${MOST_CARDS} of ${count(matching.length)}. Filter to find the others.`),
      past.length > 0 &&
        h(
          "details",
          h("summary", plural(past.length, "earlier rollout")),
          h(
            "div.stack",
            past.map((each) => rollout(each, change)),
          ),
        ),
    );
  }
}

function noneYet() {
  return empty(
    "No expert has registered",
    h("p", "An expert appears here as soon as it starts. This is a whole one:"),
    h(
      "pre",
      `from expert_sdk import expert, serve

@expert(examples=["Refund invoice 1042"])
def billing(task):
    """Handles invoices and refunds."""
    return f"Opened a case for: {task.text}"

serve(billing)`,
    ),
  );
}

function expertCard(expert, traffic, versions, change) {
  const { card, state } = expert;
  const measured = secondsIn(expert.measuredLatency);
  const declared = card.latencyMs / 1000;
  const enabled = state === "off";
  return h(
    "article.panel.stack.tight",
    { "data-key": `${card.name} ${card.version}`, "aria-label": card.name },
    h("header", h("h2", card.name, h("span.muted", ` v${card.version}`)), badge(state)),
    h("p.description", card.description),
    h(
      "div.row",
      card.capability !== card.name && tag(card.capability, "busy"),
      tag(`cost level ${card.costLevel}`),
      card.idempotent && tag("idempotent"),
      card.fallback && tag("fallback"),
      expert.requiresApproval && tag("needs approval", "warn"),
    ),
    h(
      "div.stack.tight.notes",
      STATES[state] && note("bad", STATES[state]),
      traffic?.flagged &&
        note("bad", `Only ${percent(traffic.firstAttemptRate)} of its first attempts succeeded in the last hour.`),
      expert.warnings.slice(0, 1).map((warning) => note("warn", warning)),
      expert.warnings.length > 1 &&
        h(
          "details",
          h("summary", plural(expert.warnings.length - 1, "more overlap")),
          h(
            "div.stack.tight",
            expert.warnings.slice(1).map((warning) => note("warn", warning)),
          ),
        ),
    ),
    facts([
      // Traffic is counted by name. The rollout tells the versions apart.
      ["Calls, last hour", versions === 1 && count(traffic?.calls ?? 0)],
      ["First attempt", versions === 1 && percent(traffic?.firstAttemptRate)],
      ["Recent success", versions > 1 && percent(expert.calls ? expert.successRate : null)],
      ["Declared", span(declared)],
      ["Measured", measured > 2 * declared ? tag(span(measured), "warn") : span(measured)],
    ]),
    h(
      "details",
      h(
        "summary",
        plural(expert.instances.length, "instance"),
        expert.instances.some((each) => each.ejected) && tag("some ejected", "bad"),
      ),
      table(
        ["Address", ">In flight", "State"],
        expert.instances.map((each) => [
          each.id,
          h("code", { title: each.id }, each.address),
          count(each.inFlight),
          badge(each.ejected ? "ejected" : "ready"),
        ]),
      ),
    ),
    h("details", h("summary", "Examples and schemas"), declarations(card)),
    h(
      "footer.row",
      h("a", { href: runsLink({ expert: card.name }) }, "See its runs"),
      state === "unavailable" &&
        button(
          "Forget",
          () =>
            confirm(`Forget ${card.name}? Its requests may then go to other experts.`) &&
            change("RemoveExpert", { name: card.name }, `${card.name} is forgotten.`),
          "quiet",
        ),
      button(
        enabled ? "Switch on" : "Switch off",
        () =>
          (enabled || confirm(`Stop sending requests to ${card.name}, on every replica?`)) &&
          change("UpdateExpert", { name: card.name, enabled }, `${card.name} is switched ${enabled ? "on" : "off"}.`),
        "quiet",
      ),
    ),
  );
}

function declarations(card) {
  const listed = (title, texts) =>
    texts.length > 0 && [
      h("h3", title),
      h(
        "ul",
        texts.slice(0, MOST_LISTED).map((text) => h("li", text)),
        texts.length > MOST_LISTED && h("li.muted", `and ${count(texts.length - MOST_LISTED)} more`),
      ),
    ];
  return h(
    "div.stack.tight",
    listed("Examples", card.examples) ||
      h("p.muted", "It has no examples. A few would make routing to it more accurate."),
    listed("Counter-examples", card.counterExamples),
    listed("Keywords", card.keywords),
    card.inputSchema && [h("h3", "Input schema"), h("pre", card.inputSchema)],
    card.outputSchema && [h("h3", "Output schema"), h("pre", card.outputSchema)],
  );
}

function rollout({ expert, stable, candidate, percent: share, state, reason, stableTally, candidateTally }, change) {
  const steer = (request, outcome) => change("UpdateRollout", { expert, ...request }, outcome);
  const hold = acting((form) =>
    steer({ percent: Number(valuesOf(form).percent) }, `The share of ${expert} ${candidate} is held.`),
  );
  const row = (role, version, traffic, tally = {}) => {
    const [calls, failures] = [Number(tally.calls ?? 0), Number(tally.failures ?? 0)];
    return [
      role,
      [h("b", version), h("span.muted", ` ${role}`)],
      meter(traffic / 100),
      `${traffic}%`,
      count(calls),
      percent(calls ? failures / calls : null),
      amount(calls ? tally.cost / calls : null),
    ];
  };
  return panel(
    `Rollout of ${expert}`,
    badge(state),
    h(
      "div.stack.tight",
      h("p.muted", reason),
      table(
        ["Version", "Traffic", ">Share", ">Calls", ">Failed", ">Cost a call"],
        [row("stable", stable, 100 - share, stableTally), row("candidate", candidate, share, candidateTally)],
      ),
      h(
        "form.row.controls",
        { onsubmit: hold },
        state !== "promoted" &&
          button("Promote", () => steer({ promote: true }, `${expert} ${candidate} is promoted.`), "primary"),
        state !== "rolled_back" &&
          button("Roll back", () => steer({ rollBack: true }, `${expert} is rolled back to ${stable}.`)),
        h("span.spacer", { "data-key": "spacer" }),
        field(
          "Candidate's share, %",
          h("input", { name: "percent", type: "number", min: 0, max: 100, required: true }),
        ),
        h("button.plain", "Hold"),
      ),
    ),
  );
}
