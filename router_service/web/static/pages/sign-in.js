import { token } from "../api.js";
import { h, show } from "../dom.js";
import { acting, field, note, valuesOf } from "../parts.js";

export function signIn(view, problem, start) {
  const onsubmit = acting((form) => {
    token.set(valuesOf(form).token.trim());
    return start();
  });
  const input = h("input", {
    name: "token",
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "current-password",
  });
  show(
    view,
    h(
      "form.panel.stack.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h(
        "p.muted",
        "Use a token from the router's credentials. An operator's opens every page, and a caller's opens the playground. It is kept until you close this tab.",
      ),
      problem && note("bad", problem),
      field("Token", input),
      h("button.primary", "Sign in"),
    ),
  );
  input.focus();
}
