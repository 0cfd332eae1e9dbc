import { HISTORY_MS, type Outcome, type Sample, type Simulation } from "./simulation.js";

const LEFT = 72;
const RIGHT = 6;
const LANE_HEIGHT = 58;
const LANES: Record<Outcome, string> = { admitted: "Admitted", delayed: "Delayed", refused: "Refused" };
const TITLE_HEIGHT = 32;
const AXIS_HEIGHT = 22;
const TICK_SECONDS = 5;
/** Spreads successive dots evenly over their lane. */
const GOLDEN_RATIO = 0.618034;

export class Timeline {
  private readonly pen: CanvasRenderingContext2D;
  private readonly style: CSSStyleDeclaration;
  private width = 0;

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly simulation: Simulation,
  ) {
    this.pen = canvas.getContext("2d") as CanvasRenderingContext2D;
    this.style = getComputedStyle(canvas);
  }

  draw(): void {
    const { canvas, pen } = this;
    const height = canvas.clientHeight;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${this.style.fontFamily}`;
    pen.textBaseline = "middle";

    const lanesEnd = 3 * LANE_HEIGHT;
    const chartHeight = (height - lanesEnd - AXIS_HEIGHT) / 2;
    this.drawAxis(height - AXIS_HEIGHT);
    this.drawRequests();
    this.drawLevel("bucket", "Tokens in the bucket", "remaining", lanesEnd, chartHeight);
    this.drawLevel("window", "Requests in the window", "used", lanesEnd + chartHeight, chartHeight);
  }

  private x(ms: number): number {
    const share = Math.max(0, 1 - (this.simulation.clock.now() - ms) / HISTORY_MS);
    return LEFT + share * (this.width - LEFT - RIGHT);
  }

  private use(color: string, alpha = 1): void {
    this.pen.fillStyle = this.pen.strokeStyle = this.style.getPropertyValue(`--${color}`);
    this.pen.globalAlpha = alpha;
  }

  private label(text: string, x: number, y: number, align: CanvasTextAlign, color = "muted"): void {
    this.use(color);
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  private rule(y: number): void {
    this.use("grid");
    this.pen.fillRect(LEFT, Math.round(y), this.width - LEFT - RIGHT, 1);
  }

  private drawAxis(bottom: number): void {
    for (let seconds = 0; seconds * 1000 <= HISTORY_MS; seconds += TICK_SECONDS) {
      const x = Math.round(this.x(this.simulation.clock.now() - seconds * 1000));
      this.use("grid");
      this.pen.fillRect(x, 0, 1, bottom);
      this.label(seconds ? `−${seconds} s` : "now", x, bottom + 14, seconds ? "center" : "right");
    }
  }

  /** A dot for each request. A delayed one trails a line back to its arrival. */
  private drawRequests(): void {
    const { pen, simulation } = this;
    for (const [index, [lane, title]] of Object.entries(LANES).entries()) {
      const top = index * LANE_HEIGHT;
      this.rule(top);
      this.label(title, LEFT - 10, top + LANE_HEIGHT / 2, "right", lane);
      for (const { number, arrivedMs, outcome = "delayed", settledMs } of simulation.requests) {
        if (outcome !== lane) continue;
        const x = this.x(settledMs ?? simulation.clock.now());
        const y = top + 8 + ((number * GOLDEN_RATIO) % 1) * (LANE_HEIGHT - 16);
        pen.globalAlpha = 0.45;
        pen.fillRect(this.x(arrivedMs), y - 0.75, x - this.x(arrivedMs), 1.5);
        if (settledMs === undefined) continue;
        pen.globalAlpha = 0.9;
        pen.beginPath();
        pen.arc(x, y, 2.75, 0, 2 * Math.PI);
        pen.fill();
      }
    }
    this.rule(3 * LANE_HEIGHT);
  }

  /** One limit's level, under a dashed line at its capacity. */
  private drawLevel(
    kind: "bucket" | "window",
    title: string,
    field: "used" | "remaining",
    top: number,
    height: number,
  ): void {
    const { pen } = this;
    const { samples } = this.simulation;
    const level = (sample: Sample): number => sample[kind][field];
    const capacity = (sample: Sample): number => sample[kind].limit.capacity;
    const latest = samples[samples.length - 1];
    const highest = Math.max(...samples.map((sample) => Math.max(level(sample), capacity(sample))));
    const y = (value: number): number => top + height - (value / highest) * (height - TITLE_HEIGHT);
    const trace = (value: (sample: Sample) => number): Path2D => {
      const path = new Path2D();
      for (const sample of samples) path.lineTo(this.x(sample.atMs), y(value(sample)));
      return path;
    };

    this.rule(y(0));
    this.label("0", LEFT - 10, y(0), "right");
    this.label(String(highest), LEFT - 10, y(highest), "right");
    this.label(
      `${title}: ${Math.floor(level(latest))} of ${capacity(latest)}`,
      LEFT + 8,
      top + 19,
      "left",
      kind,
    );

    const path = trace(level);
    pen.lineWidth = 1.5;
    pen.lineJoin = "round";
    pen.stroke(path);
    path.lineTo(this.x(latest.atMs), y(0));
    path.lineTo(this.x(samples[0].atMs), y(0));
    this.use(kind, 0.14);
    pen.fill(path);
    this.use("muted", 0.8);
    pen.lineWidth = 1;
    pen.setLineDash([4, 4]);
    pen.stroke(trace(capacity));
    pen.setLineDash([]);
  }
}
