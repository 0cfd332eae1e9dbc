import { createServer } from "node:http";
import { Duplex } from "node:stream";
import { answer, job, percentile } from "../lib/contestant.js";
import { listenerFor, type Setup } from "./apps.js";

export interface Job extends Setup {
  /** Followed by two numbers for each client. */
  addressPrefix: string;
}

export interface Timing {
  bareNs: number;
  addedNs: number;
  status: number;
  quotaHeaders: string[];
}

const CLIENTS = 1000;
const AT_ONCE = 10;
const WARM_UP_ROUNDS = 10;
const TIMED_MS = 1200;
const REQUEST = Buffer.from("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");

const setup = job<Job>();

/** A real server on in-memory sockets: parsing and header writing are timed, the kernel is not. */
async function connect(contestant: Setup["contestant"]) {
  const server = createServer(await listenerFor({ ...setup, contestant }));
  let pending = 0;
  let allAnswered = (): void => {};
  let lastHead = "";
  const sockets = Array.from({ length: CLIENTS }, (_, client) => {
    const socket = new Duplex({
      decodeStrings: false,
      read() {},
      write(chunk, _encoding, done) {
        done();
        if (typeof chunk !== "string" || !chunk.startsWith("HTTP/")) return;
        lastHead = chunk;
        if (--pending === 0) setImmediate(allAnswered);
      },
    });
    const separator = setup.addressPrefix.at(-1);
    const remoteAddress = [setup.addressPrefix + (client >> 8), client & 255].join(separator);
    server.emit("connection", Object.assign(socket, { remoteAddress }));
    return socket;
  });

  async function nsPerRequest(): Promise<number> {
    const startMs = performance.now();
    for (let first = 0; first < CLIENTS; first += AT_ONCE) {
      await new Promise<void>((resolve) => {
        pending = AT_ONCE;
        allAnswered = resolve;
        for (let client = first; client < first + AT_ONCE; client++) sockets[client].push(REQUEST);
      });
    }
    return ((performance.now() - startMs) * 1e6) / CLIENTS;
  }
  return { nsPerRequest, lastHead: () => lastHead };
}

// Rounds alternate with a bare server's, so that drift in the machine's speed cancels out.
const bare = await connect("bare");
const limited = await connect(setup.contestant);
for (let round = 0; round < WARM_UP_ROUNDS; round++) {
  await bare.nsPerRequest();
  await limited.nsPerRequest();
}
const bareNs: number[] = [];
const addedNs: number[] = [];
for (const endMs = performance.now() + TIMED_MS; performance.now() < endMs; ) {
  const baseline = await bare.nsPerRequest();
  bareNs.push(baseline);
  addedNs.push((await limited.nsPerRequest()) - baseline);
}

const head = limited.lastHead().toLowerCase();
answer({
  bareNs: percentile(bareNs, 0.5),
  addedNs: percentile(addedNs, 0.5),
  status: Number(head.split(" ")[1]),
  quotaHeaders: head.match(/^[\w-]*ratelimit[\w-]*/gm)?.sort() ?? [],
} satisfies Timing);
