interface Task {
  run(): void;
}

/** Work on waiters, done one piece at a time: a long run of releases stays off the call stack. */
export class Agenda {
  private readonly later: Task[] = [];
  private nextLater = 0;
  private readonly sooner: Task[] = [];
  private running = false;
  private resting = false;

  /** Unless `rests`, `rest` does nothing. */
  constructor(readonly rests: boolean) {}

  add(task: Task): void {
    this.later.push(task);
    this.work();
  }

  addFirst(task: Task): void {
    this.sooner.push(task);
    this.work();
  }

  /** Lets the code that is running, or was just resolved, finish first: if it stalls, no one has been charged yet. */
  rest(): void {
    if (!this.rests || this.resting) return;
    this.resting = true;
    Promise.resolve().then(this.resume);
  }

  private readonly resume = (): void => {
    this.resting = false;
    this.work();
  };

  private work(): void {
    if (this.running) return;
    this.running = true;
    try {
      while (!this.resting && (this.sooner.length > 0 || this.nextLater < this.later.length)) {
        (this.sooner.pop() ?? this.later[this.nextLater++]).run();
      }
    } finally {
      this.running = false;
      if (this.nextLater * 2 > this.later.length) {
        this.later.splice(0, this.nextLater);
        this.nextLater = 0;
      }
    }
  }
}
