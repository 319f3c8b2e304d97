// Signs in, and shows the page that the address names.

import { report, token } from "./api.js";
import { h, show } from "./dom.js";
import { live } from "./live.js";
import { approvals } from "./pages/approvals.js";
import { experts } from "./pages/experts.js";
import { overview } from "./pages/overview.js";
import { playground } from "./pages/playground.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { signIn } from "./pages/sign-in.js";
import { button, empty } from "./parts.js";

const PAGES = {
  "/": { title: "Overview", role: "operator", open: overview },
  "/experts": { title: "Experts", role: "operator", open: experts },
  "/runs": { title: "Runs", role: "operator", open: runs },
  "/run": { title: "Run", role: "caller", open: run, under: "/runs" },
  "/approvals": { title: "Approvals", role: "operator", open: approvals },
  "/playground": { title: "Playground", role: "caller", open: playground },
};

const main = document.getElementById("page");
let identity = null;
let waiting = 0;
let refreshWaiting = () => {};
let session = new AbortController();
let visit = new AbortController();

function here() {
  const { pathname, searchParams } = new URL(location.hash.slice(1) || "/", location.origin);
  return { path: pathname, parameters: Object.fromEntries(searchParams) };
}

const may = (page) => identity?.roles.includes(page.role);
const tabs = () => Object.entries(PAGES).filter(([, page]) => may(page) && !page.under);

function showHeader() {
  const current = PAGES[here().path]?.under ?? here().path;
  show(
    document.getElementById("navigation"),
    tabs().map(([path, page], position) =>
      h(
        "a",
        { href: `#${path}`, "aria-current": path === current && "page", title: `Shortcut: ${position + 1}` },
        page.title,
        path === "/approvals" && waiting > 0 && h("span.count", waiting),
      ),
    ),
  );
  show(
    document.getElementById("session"),
    identity && [
      h("span.pulse", h("span.when-live", "Live"), h("span.when-stale", "Not updating")),
      identity.name !== "local" && h("span", identity.name),
      token.get() && button("Sign out", signOut, "quiet"),
    ],
  );
}

/** Ends the last page's requests, and gives the next an empty place of its own. */
function newView(title) {
  visit.abort();
  visit = new AbortController();
  document.title = `${title} · Expert Router`;
  const view = h("div.stack");
  main.replaceChildren(view);
  showHeader();
  return view;
}

function openPage() {
  if (!identity) return;
  const { path, parameters } = here();
  const page = PAGES[path];
  if (path === "/" && !may(page)) return location.replace("#/playground");
  const view = newView(page?.title ?? "Not found");
  if (!page) return show(view, empty("There is no such page", h("a", { href: "#/" }, "Go to the start")));
  if (!may(page))
    return show(view, empty("This page is for operators", h("p", `${identity.name} does not have that role.`)));
  const isOperator = identity.roles.includes("operator");
  page.open(view, { parameters, signal: visit.signal, isOperator, waitingChanged: () => refreshWaiting() });
}

async function start() {
  session.abort();
  session = new AbortController();
  identity = null;
  try {
    identity = await report("identity");
  } catch (error) {
    const isFirstVisit = error.code === "UNAUTHENTICATED" && !token.get();
    if (error.code !== "UNAVAILABLE") token.clear();
    return signIn(newView("Sign in"), isFirstVisit ? "" : error.message, start);
  }
  if (may(PAGES["/approvals"])) {
    refreshWaiting = live(session.signal, async () => {
      waiting = (await report("waiting", session.signal)).awaitingApproval;
      showHeader();
    });
  }
  openPage();
}

function signOut() {
  token.clear();
  return start();
}

addEventListener("hashchange", () => {
  openPage();
  scrollTo(0, 0);
  if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
});
addEventListener("signedout", () => identity && start());
addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey;
  const [path] = tabs()[Number(event.key) - 1] ?? [];
  if (path && !isTyping) location.hash = path;
});
start();
