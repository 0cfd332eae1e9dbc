const PAGE_BITS = 16;
const PAGE_LENGTH = 1 << PAGE_BITS;

/** Numbers off the heap, in pages, so that growing copies nothing and a page never written costs nothing. */
export class Column {
  private readonly pages: (Float64Array | Uint32Array | undefined)[] = [];

  constructor(
    private readonly Page: Float64ArrayConstructor | Uint32ArrayConstructor,
    private readonly unset = 0,
  ) {}

  get(index: number): number {
    const page = this.pages[index >>> PAGE_BITS];
    return page === undefined ? this.unset : page[index & (PAGE_LENGTH - 1)];
  }

  set(index: number, value: number): void {
    let page = this.pages[index >>> PAGE_BITS];
    if (page === undefined) {
      if (value === this.unset) return;
      page = new this.Page(PAGE_LENGTH).fill(this.unset);
      this.pages[index >>> PAGE_BITS] = page;
    }
    page[index & (PAGE_LENGTH - 1)] = value;
  }
}
