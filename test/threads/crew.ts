import { counters, runJob } from "./job.js";

/** Workers that are released together. A job is sent as source, so it can use only its arguments. */
export class Crew {
  /** `spawn(onAnswer)` starts a worker. */
  constructor(spawn, size) {
    this.members = Array.from({ length: size }, () => {
      const member = { worker: spawn((answer) => member.settle(answer)) };
      return member;
    });
  }

  /** One promise a worker, and a last one for this thread if it `joins`. */
  start(limiter, job, { clock, joins = false, ...args } = {}) {
    const message = {
      shared: limiter.share(),
      clock: clock && { stepUs: clock.stepUs, time: clock.time },
      source: `${job}`,
      args,
      gate: counters(1),
      threads: this.members.length + +joins,
    };
    const answers = this.members.map(
      (member, index) =>
        new Promise((resolve, reject) => {
          member.settle = ({ result, error }) => (error ? reject(new Error(error)) : resolve(result));
          member.worker.postMessage({ ...message, index });
        }),
    );
    return joins ? [...answers, runJob({ ...message, index: answers.length })] : answers;
  }

  race(limiter, job, options) {
    return Promise.all(this.start(limiter, job, options));
  }

  terminate(count = this.members.length) {
    return Promise.all(this.members.splice(0, count).map(({ worker }) => worker.terminate()));
  }
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function until(condition) {
  while (!condition()) await sleep(1);
}
