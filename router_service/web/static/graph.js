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
  const boxes = [...places.values()];
  const width = Math.max(...boxes.map((box) => box.x + WIDTH));
  const height = Math.max(...boxes.map((box) => box.y + box.height));
  const edges = boxes.flatMap((box) => box.sources.map((source) => edge(source, box)));
  return h(
    "div.scroll",
    h(
      "div.graph",
      { role: "list", style: { width: `${width}px`, height: `${height}px` } },
      svg("svg", { width, height, "aria-hidden": "true" }, edges),
      steps.map((step) => {
        const { x, y } = places.get(step.id);
        const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
        const title = `Step ${step.id}${step.after.length ? `, after ${step.after.join(", ")}` : ""}. ${step.task.slice(0, 500)}`;
        return h(
          `div.node.${withStatus ? toneOf(step.status) : "busy"}`,
          { role: "listitem", "data-key": step.id, style, title },
          h("div", h("b", step.expert || step.capability), withStatus && badge(step.status)),
          h("p.muted", `${step.id} · ${step.task.slice(0, 200) || words(step.routeReason)}`),
        );
      }),
    ),
  );
}

/** An edge that skips a column gets a lane of its own there, so that it never runs behind a step. */
function layOut(steps) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const boxes = new Map();
  const columns = [];

  function add(id, depth, height, sources) {
    boxes.set(id, { depth, height, sources, x: depth * (WIDTH + ACROSS) });
    (columns[depth] ??= []).push(boxes.get(id));
  }
  function boxOf(id) {
    if (!boxes.has(id)) {
      const after = byId.get(id).after.filter((other) => byId.has(other));
      const depth = 1 + Math.max(-1, ...after.map((other) => boxOf(other).depth));
      add(
        id,
        depth,
        HEIGHT,
        after.map((other) => carried(other, depth - 1)),
      );
    }
    return boxes.get(id);
  }
  function carried(id, depth) {
    if (boxOf(id).depth === depth) return boxOf(id);
    const lane = `${id} ${depth}`;
    if (!boxes.has(lane)) add(lane, depth, 0, [carried(id, depth - 1)]);
    return boxes.get(lane);
  }
  for (const step of steps) boxOf(step.id);

  // Each box is as near as can be to the middle of its sources, which avoids most crossings.
  const wanted = ({ sources }) => sources.reduce((sum, source) => sum + middle(source), 0) / (sources.length || 1);
  for (const column of columns) {
    let free = 0;
    for (const box of column.sort((one, other) => wanted(one) - wanted(other))) {
      box.y = Math.max(free, wanted(box) - box.height / 2);
      free = box.y + box.height + DOWN;
    }
  }
  return boxes;
}

function middle(box) {
  return box.y + box.height / 2;
}

function edge(from, to) {
  const [left, right] = [from.x + WIDTH, to.x - 2];
  const bend = `C${left + ACROSS / 2} ${middle(from)} ${right - ACROSS / 2} ${middle(to)} ${right} ${middle(to)}`;
  return svg("path", { d: `M${left} ${middle(from)}${bend}${to.height ? "m-5 -4l5 4l-5 4" : `H${to.x + WIDTH}`}` });
}
