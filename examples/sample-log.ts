// Prints an hour of made-up web traffic in the combined log format, the same on every run.

const START_MS = Date.UTC(2025, 0, 29, 9);
const HOUR_SECONDS = 3600;

let state = 20250129;
function random(): number {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
  return state / 2 ** 32;
}

const requests: { second: number; address: string; request: string }[] = [];

function visit(address: string, request: string, fromSecond: number, count: number, perSecond: number): void {
  let second = fromSecond;
  for (let sent = 0; sent < count && second < HOUR_SECONDS; sent++) {
    requests.push({ second, address, request });
    second -= Math.log(1 - random()) / perSecond;
  }
}

// Ordinary visitors, a crawler that is steady but too fast, and bursts of password guesses.
for (let visitor = 1; visitor <= 250; visitor++) {
  visit(`192.0.2.${visitor}`, "GET /", random() * HOUR_SECONDS, 3 + random() * 20, 0.5);
}
visit("198.51.100.7", "GET /catalog", 900, 1100, 0.9);
for (const second of [400, 2500, 2700]) visit("203.0.113.66", "POST /login", second, 150, 12);

const lines = requests
  .sort((a, b) => a.second - b.second)
  .map(({ second, address, request }) => {
    const [, day, month, year, time] = new Date(START_MS + second * 1000).toUTCString().split(" ");
    return `${address} - - [${day}/${month}/${year}:${time} +0000] "${request} HTTP/1.1" 200 512 "-" "sample/1.0"`;
  });
console.log(lines.join("\n"));
