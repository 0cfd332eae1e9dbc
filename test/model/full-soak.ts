// npm run soak -- [calls] [engine] [seed]
import { pressLimits, reuseRings, soak } from "./soak.js";

const [calls = 1e8, engine = "wasm", seed = 1] = process.argv.slice(2);
reuseRings(engine);
await pressLimits(engine, 10_000);
console.log(await soak({ engine, calls: Number(calls), seed: Number(seed) }));
