import type { RateLimiter, Stats } from "headgate";
import { Counter, Gauge, type Registry } from "prom-client";

/** Exports `limiter.stats()`. It is read at each scrape, so requests pay nothing. */
export function registerMetrics(limiter: RateLimiter, registry: Registry): void {
  const registers = [registry];

  function counter(name: string, help: string, field: "admitted" | "evictions"): void {
    new Counter({
      name,
      help,
      registers,
      collect() {
        // A counter can only be added to, and the limiter already holds the total.
        this.reset();
        this.inc(limiter.stats()[field]);
      },
    });
  }

  function gauge(name: string, help: string, field: Exclude<keyof Stats, "refused">): void {
    new Gauge({
      name,
      help,
      registers,
      collect() {
        this.set(limiter.stats()[field]);
      },
    });
  }

  counter("headgate_admitted_total", "Calls admitted", "admitted");
  counter("headgate_evictions_total", "Clients evicted", "evictions");
  gauge("headgate_clients", "Clients held", "clients");
  gauge("headgate_memory_bytes", "Size of the limiter's memory", "memoryBytes");
  gauge("headgate_queue_depth", "Calls waiting", "queueDepth");
  new Counter({
    name: "headgate_refused_total",
    help: "Calls refused",
    labelNames: ["reason"],
    registers,
    collect() {
      this.reset();
      for (const [reason, count] of Object.entries(limiter.stats().refused)) this.inc({ reason }, count);
    },
  });
}
