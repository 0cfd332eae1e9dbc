import { compareEngines } from "./benchmark.js";
import { HISTORY_MS, type Settings, Simulation } from "./simulation.js";
import { Timeline } from "./timeline.js";

/** A hidden tab draws no frames. Its time is dropped, not replayed. */
const LONGEST_FRAME_MS = 250;

function byId<Kind extends HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind;
}

const controls = byId<HTMLFormElement>("controls");

function readSettings(): Settings {
  const form = new FormData(controls);
  const read = (name: string): number => Number(form.get(name));
  return {
    policy: {
      rate: read("rate"),
      burst: read("burst"),
      limit: read("limit"),
      windowSeconds: read("windowSeconds"),
    },
    pattern: String(form.get("pattern")),
    load: read("load"),
    maxDelayMs: read("maxDelayMs"),
  };
}

function showSettings({ policy, maxDelayMs }: Settings): void {
  for (const slider of controls.querySelectorAll<HTMLInputElement>("[type=range]")) {
    (slider.previousElementSibling as HTMLElement).textContent = `${slider.value} ${slider.dataset.unit}`;
  }
  byId("code").textContent = `const limiter = new RateLimiter({
  rate: ${policy.rate}, burst: ${policy.burst},
  limit: ${policy.limit}, windowSeconds: ${policy.windowSeconds},
});
${maxDelayMs ? `await limiter.wait(key, 1, {\n  maxDelayMs: ${maxDelayMs},\n});` : "limiter.allow(key);"}`;
}

const simulation = new Simulation(readSettings());
const timeline = new Timeline(byId("timeline"), simulation);
// Starts with a full timeline.
let simulatedMs = HISTORY_MS;
let lastFrameMs: number | undefined;
let paused = false;

function frame(frameMs: number): void {
  requestAnimationFrame(frame);
  const elapsedMs = Math.min(frameMs - (lastFrameMs ?? frameMs), LONGEST_FRAME_MS);
  lastFrameMs = frameMs;
  // Drawing would take processor time from the benchmark.
  if (byId<HTMLButtonElement>("benchmark").disabled) return;
  if (!paused) simulatedMs += elapsedMs;
  simulation.runUntil(simulatedMs);
  timeline.draw();
  for (const [id, count] of Object.entries({
    ...simulation.totals,
    waiting: simulation.limiter.queueDepth(),
  })) {
    byId(id).textContent = count.toLocaleString("en");
  }
}

async function runBenchmark(): Promise<void> {
  const button = byId<HTMLButtonElement>("benchmark");
  const status = byId("benchmark-status");
  const table = byId<HTMLTableElement>("results");
  button.disabled = true;
  table.hidden = false;
  table.tBodies[0].replaceChildren();
  status.textContent = "Measuring, with the timeline paused…";
  try {
    for await (const cells of compareEngines()) {
      const row = table.tBodies[0].insertRow();
      for (const cell of cells) row.insertCell().textContent = cell;
    }
    status.textContent = "Nanoseconds a decision over 1,000 clients, in this browser. Lower is faster.";
  } catch (error) {
    status.textContent = `The benchmark failed. ${error}`;
  }
  button.disabled = false;
}

controls.oninput = () => {
  const settings = readSettings();
  simulation.change(settings);
  showSettings(settings);
};
byId("send").onclick = () => {
  for (let count = 0; count < 20; count++) simulation.send();
};
byId("pause").onclick = () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
};
byId("benchmark").onclick = runBenchmark;

showSettings(readSettings());
simulation.runUntil(simulatedMs);
requestAnimationFrame(frame);
