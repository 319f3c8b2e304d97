// What the EXPERT_ROUTER_* variables ask for. A bad setting ends the process.
import { readFileSync } from "node:fs";
import { isIPv4, isIPv6 } from "node:net";
import { promisify } from "node:util";
import { credentials, Metadata, type Server, ServerCredentials } from "@grpc/grpc-js";
import { type HeartbeatRequest, type HeartbeatResponse, RegistryServiceClient } from "./gen/expertrouter/v1/registry.js";

const variable = (name: string) => process.env[`EXPERT_ROUTER_${name}`]?.trim() ?? "";
const hostOf = (address: string) => address.replace(/:\d+$/, "");

function quit(why: string): never {
  console.error(why);
  process.exit(1);
}

function checkPlaintext(address: string): void {
  const host = hostOf(address);
  const loopback = host === "localhost" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
  if (!loopback && !/^(1|true|yes|on)$/i.test(variable("ALLOW_PLAINTEXT"))) {
    quit(
      `${address} is not loopback, so it needs TLS: set EXPERT_ROUTER_TLS_CA, _CERT and _KEY, ` +
        "or EXPERT_ROUTER_ALLOW_PLAINTEXT=true behind a service mesh.",
    );
  }
}

const routerAddress = variable("ADDRESS") || "localhost:50051";
const listenAddress = variable("EXPERT_LISTEN") || "127.0.0.1:0";
const serverName = variable("TLS_SERVER_NAME");
const [ca, cert, key] = ["TLS_CA", "TLS_CERT", "TLS_KEY"].map(variable).map((path) => (path ? readFileSync(path) : null));
const dialsTls = Boolean(ca || cert || key || serverName);
export const servesTls = Boolean(cert);
export const drainSeconds = Number(variable("EXPERT_DRAIN_SECONDS") || 25);

if (!dialsTls) checkPlaintext(routerAddress);
if (!servesTls) checkPlaintext(listenAddress);
if (!(drainSeconds >= 0)) quit("EXPERT_ROUTER_EXPERT_DRAIN_SECONDS must be a number of seconds.");

const dialling = dialsTls ? credentials.createSsl(ca, key, cert) : credentials.createInsecure();
const router = new RegistryServiceClient(`dns:${routerAddress}`, dialling, {
  // By default a router that was away for long would be tried only every two minutes.
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.dns_min_time_between_resolutions_ms": 1000,
  "grpc.enable_http_proxy": 0,
  ...(serverName && { "grpc.ssl_target_name_override": serverName }),
});

export function beat(state: HeartbeatRequest, seconds: number, signal?: AbortSignal): Promise<HeartbeatResponse> {
  const metadata = new Metadata();
  if (variable("TOKEN")) metadata.set("authorization", `Bearer ${variable("TOKEN")}`);
  return new Promise((resolve, reject) => {
    const cancel = () => call.cancel();
    const call = router.heartbeat(state, metadata, { deadline: Date.now() + seconds * 1000 }, (error, reply) => {
      signal?.removeEventListener("abort", cancel);
      if (error) reject(error);
      else resolve(reply);
    });
    signal?.addEventListener("abort", cancel);
  });
}

/** Returns the address to advertise. With a CA, the router must show a certificate when it calls. */
export async function listen(server: Server): Promise<string> {
  const serving =
    cert && key
      ? ServerCredentials.createSsl(ca, [{ cert_chain: cert, private_key: key }], Boolean(ca))
      : ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))(listenAddress, serving);
  const advertised = variable("EXPERT_ADVERTISE") || hostOf(listenAddress);
  if (isIPv6(advertised)) return `[${advertised}]:${port}`;
  return hostOf(advertised) === advertised ? `${advertised}:${port}` : advertised;
}
