// A batch of calls as the script's one argument. Little-endian:
//   live (1 byte), deadline, the number of terms (1), each of the terms, then runs of equal calls.
import type { Command } from "./protocol.js";
import type { Terms } from "./terms.js";

const HEAD_BYTES = 10;
const RUN_BYTES = 29;

/** The reading that stands for the server's own time. */
export const SERVER_TIME = Infinity;

export interface Request {
  readonly command: Command;
  readonly name: string;
  readonly terms: Terms;
  readonly readingUs: number;
  readonly cost: number;
  readonly argument: number;
  readonly detail: Buffer | undefined;
}

function continues(run: Request, next: Request): boolean {
  return (
    run.command === next.command &&
    run.terms === next.terms &&
    run.readingUs === next.readingUs &&
    run.cost === next.cost &&
    run.argument === next.argument &&
    run.detail === next.detail
  );
}

/** For at most 255 requests. The script does nothing once the server's time is past `deadlineUs`. */
export function writePlan(requests: readonly Request[], deadlineUs: number): Buffer {
  const allTerms: Terms[] = [];
  const starts: number[] = [];
  let bytes = HEAD_BYTES;
  for (let index = 0; index < requests.length; index++) {
    const request = requests[index];
    if (index > 0 && continues(requests[index - 1], request)) continue;
    starts.push(index);
    bytes += RUN_BYTES + (request.detail?.length ?? 0);
    if (allTerms.includes(request.terms)) continue;
    allTerms.push(request.terms);
    bytes += request.terms.bytes.length;
  }
  const plan = Buffer.allocUnsafe(bytes);
  plan[0] = 1;
  let at = plan.writeDoubleLE(deadlineUs, 1);
  plan[at++] = allTerms.length;
  for (const terms of allTerms) {
    plan.set(terms.bytes, at);
    at += terms.bytes.length;
  }
  for (let run = 0; run < starts.length; run++) {
    const { command, terms, readingUs, cost, argument, detail } = requests[starts[run]];
    plan[at++] = command;
    plan[at++] = (starts[run + 1] ?? requests.length) - starts[run];
    plan[at++] = allTerms.indexOf(terms) + 1;
    at = plan.writeDoubleLE(readingUs, at);
    at = plan.writeDoubleLE(cost, at);
    at = plan.writeDoubleLE(argument, at);
    at = plan.writeUInt16LE(detail?.length ?? 0, at);
    if (detail) at += detail.copy(plan, at);
  }
  return plan;
}

/** Clients hold a buffer by reference, so whatever copy of the plan they send from now on does nothing. */
export function revoke(plan: Buffer): void {
  plan[0] = 0;
}

export function isRevoked(plan: Buffer): boolean {
  return plan[0] === 0;
}

export function packDoubles(values: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(values.length * 8);
  for (const [index, value] of values.entries()) bytes.writeDoubleLE(value, index * 8);
  return bytes;
}
