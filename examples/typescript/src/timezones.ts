// An expert that tells the time in other cities.
import { serve, type Work } from "./starter.js";

const card = {
  name: "timezones",
  description: "Tells the local time in cities around the world, now or at a given time in UTC.",
  examples: [
    "What time is it in Tokyo?",
    "Convert 15:00 UTC to local time in New York and Berlin",
    "Show the clock in Sydney, Nairobi and Lima",
    "Which time zone is Lisbon in?",
  ],
  latencyMs: 100,
  idempotent: true,
};

const cities = Intl.supportedValuesOf("timeZone").map((zone) => {
  const name = zone.split("/").at(-1)!.replaceAll("_", " ");
  return { zone, name, pattern: new RegExp(`\\b${name}\\b`, "i") };
});

const tellTime: Work = async (task, say) => {
  const named = cities
    .filter(({ pattern }) => pattern.test(task.text))
    .sort((a, b) => task.text.search(a.pattern) - task.text.search(b.pattern));
  if (named.length === 0) {
    return { needsInput: "In which city? I know those that time zones are named after, such as Tokyo." };
  }
  const moment = new Date();
  const given = /\b([01]?\d|2[0-3]):([0-5]\d) ?(?:UTC|GMT)\b(?![+-])/i.exec(task.text);
  if (given) {
    moment.setUTCHours(Number(given[1]), Number(given[2]));
  } else if (/\d/.test(task.text)) {
    return { needsInput: "What is that time in UTC? Write it like 15:00 UTC, with the cities." };
  }
  const times: Record<string, string> = {};
  for (const [position, { zone, name }] of named.entries()) {
    const style = { timeZone: zone, hour: "2-digit", minute: "2-digit", timeZoneName: "shortOffset" } as const;
    times[zone] = moment.toLocaleTimeString("en-GB", style);
    say(`${position ? "\n" : ""}${name}: ${times[zone]}`);
  }
  return { data: JSON.stringify(times) };
};

await serve(card, tellTime);
