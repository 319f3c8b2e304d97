// A plan as a graph: each step stands to the right of those whose findings it receives.

import { h, svg } from "./dom.js";
import { words } from "./format.js";
import { badge, toneOf } from "./parts.js";

const WIDTH = 216;
const HEIGHT = 76;
const ACROSS = 52;
const DOWN = 16;

export function planGraph(steps, { withStatus = true } = {}) {
  const places = layOut(steps);
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + WIDTH;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + HEIGHT;
  const edges = steps.flatMap((step) => step.after.filter((id) => places.has(id)).map((id) => edge(places.get(id), places.get(step.id))));
  return h("div.scroll", h("div.graph", { role: "list", style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height, "aria-hidden": "true" }, edges),
    steps.map((step) => {
      const { x, y } = places.get(step.id);
      const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
      const title = `Step ${step.id}${step.after.length ? `, after ${step.after.join(", ")}` : ""}. ${step.task.slice(0, 500)}`;
      return h(`div.node.${withStatus ? toneOf(step.status) : "busy"}`, { role: "listitem", "data-key": step.id, style, title },
        h("div", h("b", step.expert || step.capability), withStatus && badge(step.status)),
        h("p.muted", `${step.id} · ${step.task.slice(0, 200) || words(step.routeReason)}`),
      );
    }),
  ));
}

function layOut(steps) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const depths = new Map();
  function depthOf(id) {
    if (!byId.has(id)) return -1;
    if (!depths.has(id)) depths.set(id, 1 + Math.max(-1, ...byId.get(id).after.map(depthOf)));
    return depths.get(id);
  }
  const columns = [];
  for (const step of steps) (columns[depthOf(step.id)] ??= []).push(step.id);
  const tallest = Math.max(...columns.map((column) => column.length));
  return new Map(columns.flatMap((column, depth) => column.map((id, row) =>
    [id, { x: depth * (WIDTH + ACROSS), y: (row + (tallest - column.length) / 2) * (HEIGHT + DOWN) }],
  )));
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 2, to.y + HEIGHT / 2];
  const bend = (left, start, end) => `C${left + ACROSS / 2} ${start} ${left + ACROSS / 2 - 2} ${end} ${left + ACROSS - 2} ${end}`;
  // An edge that skips a column passes under its source's row, where a step would not hide it.
  const lane = y1 + (HEIGHT + DOWN) / 2;
  const way = x2 - x1 < ACROSS ? bend(x1, y1, y2) : `${bend(x1, y1, lane)}H${to.x - ACROSS}${bend(to.x - ACROSS, lane, y2)}`;
  return svg("path", { d: `M${x1} ${y1}${way}m-5 -4l5 4l-5 4` });
}
