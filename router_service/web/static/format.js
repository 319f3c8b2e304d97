// Numbers, times and codes as people read them.

const NONE = "–";
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const RELATIVE = new Intl.RelativeTimeFormat("en");
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

export const count = (value) => value.toLocaleString("en");
export const amount = (value) => (value == null ? NONE : THREE_DIGITS.format(value));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Rounded down, so that 100% means all. */
export function percent(share) {
  return share == null ? NONE : `${Math.floor(share * 1000 + 1e-9) / 10}%`;
}

export function span(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${Number((seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0))} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(1))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** Of a proto Duration, such as "1.5s". */
export function secondsIn(duration) {
  return duration == null ? null : parseFloat(duration);
}

/** Of a proto Timestamp. Date.parse alone would drop the microseconds. */
export function secondsAt(timestamp) {
  const [whole, fraction = "0"] = timestamp.slice(0, -1).split(".");
  return Date.parse(`${whole}Z`) / 1000 + Number(`0.${fraction}`);
}

const clock = (options) => {
  const formatter = new Intl.DateTimeFormat(undefined, {
    hourCycle: "h23",
    hour: "2-digit",
    minute: "2-digit",
    ...options,
  });
  return (seconds) => formatter.format(seconds * 1000);
};
export const minute = clock({});
export const weekday = clock({ weekday: "short" });
export const moment = clock({ month: "short", day: "numeric", second: "2-digit" });

export function fromNow(seconds) {
  const ahead = seconds - Date.now() / 1000;
  const [unit, size] = UNITS.find(([, each]) => Math.abs(ahead) >= each) ?? [];
  return unit ? RELATIVE.format(Math.round(ahead / size), unit) : "just now";
}

/** "STEP_STATUS_NEEDS_INPUT" and "needs_input" both become "needs input". */
export function words(code) {
  return code
    .replace(/^(STEP_STATUS|STATUS|TIER|VERDICT)_/, "")
    .replaceAll("_", " ")
    .toLowerCase();
}

/** Spells out the characters that could hide or reorder what a person is asked to approve. */
export function revealed(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}]/gu,
    (each) => `⟨U+${each.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`,
  );
}
