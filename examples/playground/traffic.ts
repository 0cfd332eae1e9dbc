/** How many requests arrive in the millisecond that starts at `ms`, at `load` a second on average. */
type Pattern = (ms: number, load: number) => number;

const BURST_EVERY_MS = 3000;
const BURST_LENGTH_MS = 600;
const WAVE_LENGTH_MS = 10_000;

const steady: Pattern = (ms, load) => Math.floor(((ms + 1) * load) / 1000) - Math.floor((ms * load) / 1000);
const random: Pattern = (_ms, load) => Number(Math.random() < load / 1000);

export const PATTERNS: Record<string, Pattern> = {
  steady,
  random,
  bursts: (ms, load) =>
    ms % BURST_EVERY_MS < BURST_LENGTH_MS ? steady(ms, (load * BURST_EVERY_MS) / BURST_LENGTH_MS) : 0,
  wave: (ms, load) => random(ms, load * (1 + Math.sin((2 * Math.PI * ms) / WAVE_LENGTH_MS))),
};
