// A chart over time. The drawing stretches to its box and the labels are ordinary text, so nothing is measured.

import { h, show, svg } from "./dom.js";
import * as format from "./format.js";

const DAY_SECONDS = 86400;
const LONGEST_LULL = 4; // in intervals

/** From 0 to a round number. */
export function linear(values) {
  const most = Math.max(...values.filter((value) => value != null), 0) || 2;
  const magnitude = 10 ** Math.floor(Math.log10(most));
  const top = magnitude * [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= most);
  return { ticks: [0, top / 2, top], place: (value) => value / top };
}

export const SHARES = { ticks: [0, 0.5, 1], place: (value) => value };

/** For times, which may be a thousandth of their target. */
export function logarithmic(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = Math.floor(Math.min(...powers));
  const high = Math.max(...powers) + 0.35;
  const stride = high - low > 5 ? 2 : 1;
  const ticks = Array.from({ length: Math.floor((high - low) / stride) + 1 }, (_, step) => 10 ** (low + step * stride));
  return { ticks, place: (value) => (Math.log10(value) - low) / (high - low) };
}

/** `series`: [{ name, tone, values, kind: "line" | "area" | "bars" }], with a value or null for each of `starts`. */
export function chart({ title, starts, series, scale, label, mark }) {
  const y = (value) => 100 - 100 * scale.place(value);
  const top = (value) => ({ style: { top: `${y(value)}%` } });
  const time = starts.at(-1) - starts[0] > DAY_SECONDS / 2 ? format.weekday : format.minute;

  function point(plot, index) {
    plot.pointed = index;
    const side = index > starts.length / 2 ? "before" : "after";
    show(
      plot.querySelector(".pointer"),
      index != null &&
        h(
          `div.rule.${side}`,
          { style: { left: `${(100 * (index + 0.5)) / starts.length}%` } },
          h(
            "div.tip",
            h("span.muted", format.moment(starts[index])),
            series.map((each) => h("div", h(`span.swatch.${each.tone}`), each.name, h("b", label(each.values[index])))),
          ),
        ),
    );
  }
  const within = (index) => Math.min(starts.length - 1, Math.max(0, index));

  const plot = h(
    "div.plot",
    {
      tabindex: 0,
      role: "group",
      "aria-label": `${title} over time. The arrow keys read its values.`,
      onpointermove({ currentTarget, clientX }) {
        const box = currentTarget.getBoundingClientRect();
        point(currentTarget, within(Math.floor((starts.length * (clientX - box.left)) / box.width)));
      },
      onkeydown({ currentTarget, key }) {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
        if (step) point(currentTarget, within((currentTarget.pointed ?? starts.length) + step));
      },
      onpointerleave: ({ currentTarget }) => point(currentTarget, null),
      onblur: ({ currentTarget }) => point(currentTarget, null),
    },
    scale.ticks.map((tick) => h("div.tick", top(tick), h("span", label(tick)))),
    mark && h("div.mark", top(mark.value), h("span", mark.name)),
    svg(
      "svg",
      { viewBox: `0 0 ${starts.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
      series.map((each) => drawn(each, y)),
    ),
    h("div.pointer", { "data-keep": true, "data-key": "pointer", "aria-live": "polite" }),
  );
  return h(
    "div.chart",
    plot,
    h(
      "div.times",
      [time(starts[0]), time(starts[starts.length >> 1]), "now"].map((text) => h("span", text)),
    ),
  );
}

function drawn({ values, tone, kind }, y) {
  if (kind === "bars") {
    return svg(`path.bars.${tone}`, {
      d: values.map((value, x) => (value ? `M${x + 0.12} 100V${y(value)}h0.76V100z` : "")).join(""),
    });
  }
  // A long lull breaks the line, and a value that stands alone is a dot.
  const stretches = [];
  values.forEach((value, x) => {
    if (value == null) return;
    if (!stretches.length || x - stretches.at(-1).at(-1)[0] > LONGEST_LULL) stretches.push([]);
    stretches.at(-1).push([x + 0.5, y(value)]);
  });
  const path = (kept, shape) => ({ d: stretches.filter(kept).map(shape).join("") });
  const isLine = (points) => points.length > 1;
  return svg(
    `g.${tone}`,
    kind === "area" &&
      svg(
        "path.area",
        path(isLine, (points) => `M${points.join("L")}V100H${points[0][0]}z`),
      ),
    svg(
      "path.line",
      path(isLine, (points) => `M${points.join("L")}`),
    ),
    svg(
      "path.dots",
      path(
        (points) => !isLine(points),
        ([only]) => `M${only}h0.001`,
      ),
    ),
  );
}
