// The router's HTTP API. The token is kept by this tab alone and is no cookie, so no other site can have it sent.

const TOKEN = "expert-router-token";

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  clear: () => sessionStorage.removeItem(TOKEN),
};

export async function report(name, signal) {
  return (await send(`dashboard/${name}`, undefined, signal)).json();
}

export async function call(method, request = {}, signal = undefined) {
  return (await send(`v1/${method}`, request, signal)).json();
}

/** Yields each message of a streaming method. */
export async function* stream(method, request, signal) {
  const reader = (await send(`v1/${method}`, request, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      const message = JSON.parse(line.slice("data: ".length));
      if (message.error) throw new Refusal(message.error);
      yield message;
    }
  }
}

async function send(path, request, signal) {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const unreachable = (error) => {
    throw signal?.aborted ? error : new Refusal({ code: "UNAVAILABLE", message: "The router cannot be reached." });
  };
  const options = { method: request ? "POST" : "GET", body: JSON.stringify(request), headers, signal };
  const response = await fetch(path, options).catch(unreachable);
  if (!response.ok) throw new Refusal((await response.json().catch(unreachable)).error);
  return response;
}
