import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import type { RateLimiter } from "headgate";

type Pacer = Pick<RateLimiter, "allow" | "wait">;

export interface Order {
  type: "new" | "cancel";
  id: number;
}

/** One venue's connection. Every order waits its turn under the venue's name, and cancels go first. */
export class Session {
  /** The venue answers in order. */
  private readonly unanswered: PendingAnswer[] = [];

  private constructor(
    private readonly limiter: Pacer,
    private readonly venue: string,
    private readonly socket: Socket,
  ) {
    const fail = (error: Error): void => {
      for (const { reject } of this.unanswered.splice(0)) reject(error);
    };
    createInterface({ input: socket })
      .on("line", (line) => this.unanswered.shift()?.resolve(line === "accepted"))
      .on("error", fail);
    socket.on("close", () => fail(new Error(`${venue} disconnected`)));
  }

  static async open(limiter: Pacer, venue: string, port: number): Promise<Session> {
    // Nagle's algorithm would hold orders back and then send them in a bunch.
    const socket = connect({ host: "127.0.0.1", port, noDelay: true });
    await once(socket, "connect");
    return new Session(limiter, venue, socket);
  }

  get inFlight(): number {
    return this.unanswered.length;
  }

  /** Resolves to whether the venue accepted the order. */
  async send(order: Order): Promise<boolean> {
    await this.limiter.wait(this.venue, 1, { priority: order.type === "cancel" ? 1 : 0 });
    // Nothing slow belongs here: any time between the charge and the write comes out of the margin.
    if (!this.socket.writable) throw new Error(`${this.venue} disconnected`);
    this.socket.write(`${order.type} ${order.id}\n`);
    return new Promise((resolve, reject) => this.unanswered.push({ resolve, reject }));
  }

  close(): void {
    this.socket.end();
  }
}

interface PendingAnswer {
  resolve(accepted: boolean): void;
  reject(error: Error): void;
}
