// The playground's corrections.

import { call } from "../api.js";
import { h, show } from "../dom.js";
import { plural } from "../format.js";
import { acting, button, choice, field, panel, table, valuesOf } from "../parts.js";

const MOST_LESSONS = 20;

export async function teaching(view, { capabilities, request, taught, signal }) {
  const list = h("div");
  const onsubmit = acting((form) => {
    const { capability } = valuesOf(form);
    return change("Teach", { capability, text: request() }, `Requests like this now go to ${capability}.`);
  });
  show(
    view,
    panel(
      "Teach a correction",
      "",
      h(
        "div.stack.tight",
        h(
          "form.row.controls",
          { onsubmit },
          h(
            "div.spacer",
            field(
              "This request belongs to",
              choice(
                "capability",
                capabilities.map((name) => [name, name]),
              ),
            ),
          ),
          h("button.plain", "Teach"),
        ),
        list,
      ),
    ),
  );
  await load();

  async function change(method, message, outcome) {
    await call(method, message);
    await Promise.all([load(), taught()]);
    return outcome;
  }

  async function load() {
    const { lessons } = await call("ListLessons", {}, signal);
    show(
      list,
      lessons.length > 0 &&
        h(
          "details",
          h(
            "summary",
            `${plural(lessons.length, "correction")} in effect${lessons.length > MOST_LESSONS ? `, the newest ${MOST_LESSONS} shown` : ""}`,
          ),
          table(
            ["Request", "Capability", "By", ">"],
            lessons
              .slice(-MOST_LESSONS)
              .reverse()
              .map(({ id, text, capability, taughtBy }) => [
                id,
                text,
                capability,
                taughtBy,
                button("Remove", () => change("RemoveLesson", { id }, "The correction is removed."), "quiet"),
              ]),
          ),
        ),
    );
  }
}
