import { call } from "../api.js";
import { h, show } from "../dom.js";
import { fromNow, revealed, secondsAt, words } from "../format.js";
import { live } from "../live.js";
import { badge, button, empty, field, heading, note, runLink, valuesOf } from "../parts.js";

const PAGE = 20;
const INPUTS = {
  APPROVAL_KIND_CALL: "Exactly what will be sent to",
  APPROVAL_KIND_RETRY: "What will be sent again to",
  APPROVAL_KIND_DISAGREEMENT: "The answers in dispute. Approving keeps that of",
};
const FIRST_FIELDS = ["text", "data", "findings", "request", "history", "user", "caller"];

export function approvals(view, { parameters: { before }, signal, waitingChanged }) {
  // A question keeps its place while somebody is at work here, so that no other slides under a pointer that was aimed at it.
  const questions = new Map();
  let older;

  const refresh = live(signal, async () => {
    const { runs } = await call("ListRuns", { status: "STATUS_AWAITING_APPROVAL", before, limit: PAGE }, signal);
    older = runs.length === PAGE && runs.at(-1).startTime;
    const listed = new Set(runs.flatMap((run) => openIn(run).map(({ approval }) => approval.id)));
    if (!view.matches(":hover, :focus-within")) {
      for (const id of questions.keys()) if (!listed.has(id)) questions.delete(id);
    }
    // The list holds summaries. A run's text is read once, and again when its question has left the list.
    const unread = runs.filter((run) => openIn(run).some(({ approval }) => !questions.has(approval.id)));
    const gone = [...questions.values()].filter(
      ({ approval, closed, startTime }) =>
        !closed && !listed.has(approval.id) && (!older || secondsAt(startTime) >= secondsAt(older)),
    );
    const ids = new Set([...unread, ...gone].map((each) => each.runId));
    for (const { answer } of await Promise.all([...ids].map((runId) => call("GetRun", { runId }, signal))))
      learn(answer);
    draw();
  });

  function learn(answer) {
    for (const question of questions.values()) {
      if (question.runId !== answer.runId) continue;
      const now = answer.steps.flatMap((step) => step.approvals).find(({ id }) => id === question.approval.id);
      if (!now) question.closed = { verdict: "withdrawn" };
      else if (now.verdict !== "VERDICT_UNSPECIFIED") question.closed = now;
    }
    for (const question of openIn(answer)) questions.set(question.approval.id, question);
  }

  async function decide({ runId, approval }, verdict, form) {
    try {
      learn((await call("Decide", { runId, approvalId: approval.id, verdict, ...valuesOf(form) })).answer);
      draw();
      view.querySelector(`[data-key="${approval.id}"] a`)?.focus();
      return `You ${words(verdict)} it.`;
    } finally {
      waitingChanged();
      refresh();
    }
  }

  function draw() {
    show(
      view,
      heading("Approvals", "Runs that are paused until a person decides."),
      [...questions.values()].map((question) => card(question, decide)),
      !questions.size &&
        empty(
          "Nothing is waiting for you",
          h(
            "p",
            "A run pauses here before it calls an expert that has ",
            h("code", "requires_approval"),
            " on its card, or that the ",
            h("code", "require_approval"),
            " setting names.",
          ),
        ),
      older && h("a", { href: `#/approvals?${new URLSearchParams({ before: older })}` }, "Older →"),
    );
  }
}

function openIn({ runId, caller, startTime, steps }) {
  return steps
    .flatMap((step) => step.approvals.slice(-1))
    .filter((approval) => approval.verdict === "VERDICT_UNSPECIFIED")
    .map((approval) => ({ runId, caller, startTime, approval }));
}

function card(question, decide) {
  const { runId, caller, startTime, approval, closed } = question;
  return h(
    "article.panel.stack.tight",
    { "data-key": approval.id },
    h(
      "header",
      h("h2", approval.question),
      h(
        "span.muted",
        `Asked by ${caller} ${fromNow(secondsAt(startTime))} · expires ${fromNow(secondsAt(approval.expireTime))}`,
      ),
    ),
    h("h3", `${INPUTS[approval.kind]} ${approval.expert}, version ${approval.version}`),
    input(approval.input),
    h(
      "p.muted.small",
      "SHA-256 ",
      h("code", approval.inputDigest),
      " · ",
      h("a", { href: runLink(runId) }, "See the run"),
    ),
    h(
      "div.verdict",
      closed
        ? note("plain", badge(closed.verdict), closed.decidedBy && ` by ${closed.decidedBy}`)
        : h(
            "form.row.controls",
            { onsubmit: (event) => event.preventDefault() },
            field("Your name (optional)", h("input", { name: "person", maxlength: 256, autocomplete: "name" })),
            h(
              "div.spacer",
              field("Comment (optional)", h("input", { name: "comment", maxlength: 2000, autocomplete: "off" })),
            ),
            button("Reject", ({ form }) => decide(question, "VERDICT_REJECTED", form)),
            button("Approve", ({ form }) => decide(question, "VERDICT_APPROVED", form), "primary"),
          ),
    ),
  );
}

/** Every field, with none cut short. */
function input(text) {
  const shown = (value) => revealed(typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const fields = JSON.parse(text || "{}");
  const pairs = Array.isArray(fields) ? fields.map(({ expert, ...said }) => [expert, said]) : Object.entries(fields);
  const rank = ([name]) => (FIRST_FIELDS.includes(name) ? FIRST_FIELDS.indexOf(name) : FIRST_FIELDS.length);
  pairs.sort((one, other) => rank(one) - rank(other));
  return h(
    "dl.fields",
    pairs.map(([name, value]) => [h("dt", name), h("dd", shown(value))]),
  );
}
