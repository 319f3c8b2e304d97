// Serves one expert and keeps it registered. Copy it as it is.
import { randomUUID, timingSafeEqual } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Metadata, Server, type ServerWritableStream, type ServiceError, status } from "@grpc/grpc-js";
import { beat, drainSeconds, listen, servesTls } from "./environment.js";
import type { Card } from "./gen/expertrouter/v1/card.js";
import { type ExecuteRequest, ExecuteResponse, ExpertServiceService, type Result } from "./gen/expertrouter/v1/expert.js";
import { HeartbeatRequest } from "./gen/expertrouter/v1/registry.js";
import { Tracing } from "./tracing.js";

/** Does one task, and calls `say` with each piece of its answer. `signal` aborts at the deadline, or when the caller leaves. */
export type Work = (task: ExecuteRequest, say: (text: string) => void, signal: AbortSignal) => Promise<Partial<Result> | void>;

/** Blames the request. Its message goes to the router, while any other error's stays in the log. */
export class BadInput extends Error {}

type Call = ServerWritableStream<ExecuteRequest, ExecuteResponse>;

const NEEDS_A_PERSON = [status.INVALID_ARGUMENT, status.ALREADY_EXISTS, status.UNAUTHENTICATED, status.PERMISSION_DENIED];

/** Runs until SIGTERM or Ctrl-C, lets running calls finish, and ends the process. */
export async function serve(card: Partial<Card> & { name: string }, work: Work): Promise<never> {
  const stopping = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stopping.abort());
  const secret = randomUUID();
  const tracing = new Tracing(card.name);
  const server = new Server({ "grpc.max_receive_message_length": 16 << 20 });
  server.addService(ExpertServiceService, {
    execute(call: Call) {
      if (!hasSecret(call, secret)) refuse(call, status.UNAUTHENTICATED, "Only the router may call.");
      else if (stopping.signal.aborted) refuse(call, status.UNAVAILABLE, "This instance is stopping.");
      else void tracing.inSpan(call.metadata, call.request, (traceId) => answer(call, work, traceId));
    },
  });
  const address = await listen(server);
  const state = HeartbeatRequest.create({ instanceId: randomUUID(), address, cards: [card as Card], secret, tls: servesTls });

  await keepRegistered(state, stopping.signal);
  await beat({ ...state, draining: true }, 2).catch(() => {}); // If it is not heard, the lease runs out.
  await sleep(250); // Other replicas hear of it later, and are refused meanwhile.
  await Promise.race([promisify(server.tryShutdown.bind(server))(), sleep(drainSeconds * 1000)]);
  await Promise.race([tracing.flush(), sleep(2000)]);
  process.exit();
}

async function keepRegistered(state: HeartbeatRequest, stopping: AbortSignal): Promise<void> {
  let [registered, reported] = [false, ""];
  while (!stopping.aborted) {
    let [pause, news] = [1000, ""];
    try {
      const { interval, warnings } = await beat(state, registered ? 5 : 60, stopping);
      registered = true;
      if (interval) pause = interval.seconds * 1000 + interval.nanos / 1e6;
      news = [`Serving ${state.cards[0].name} at ${state.address}.`, ...warnings].join(" ");
    } catch (thrown) {
      const { code, details } = thrown as ServiceError;
      if (!registered && NEEDS_A_PERSON.includes(code)) {
        console.error(`The router refused this expert: ${details}`);
        process.exit(1);
      }
      news = `Not registered, and will keep trying: ${details}`;
    }
    if (news !== reported && !stopping.aborted) console.error(news);
    reported = news;
    await sleep(pause, null, { signal: stopping }).catch(() => {});
  }
}

async function answer(call: Call, work: Work, traceId: string): Promise<status> {
  const gone = new AbortController();
  call.on("cancelled", () => gone.abort());
  try {
    const result = await work(call.request, (text) => call.write({ text }), gone.signal);
    if (result) call.write(ExecuteResponse.create({ result: result as Result }));
    call.end();
    return status.OK;
  } catch (error) {
    if (gone.signal.aborted) return status.CANCELLED;
    if (error instanceof BadInput) return fail(call, status.INVALID_ARGUMENT, error.message);
    console.error(`A task failed (trace_id ${traceId}):`, error);
    return fail(call, status.INTERNAL, "The expert failed. Its own log has the cause.");
  }
}

function hasSecret(call: Call, secret: string): boolean {
  const given = Buffer.from(call.metadata.get("expert-secret").join());
  return given.length === secret.length && timingSafeEqual(given, Buffer.from(secret));
}

function refuse(call: Call, code: status, details: string): void {
  const trailers = new Metadata();
  trailers.set("expert-refusal", "busy");
  fail(call, code, details, trailers);
}

function fail(call: Call, code: status, details: string, metadata = new Metadata()): status {
  call.emit("error", { code, details, metadata });
  return code;
}
