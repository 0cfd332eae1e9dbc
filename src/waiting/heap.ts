/** Lower `rank` comes first, then lower `order`. */
export interface Ranked {
  rank: number;
  order: number;
  /** Its place in the heap; -1 outside one. */
  index: number;
}

function precedes(a: Ranked, b: Ranked): boolean {
  return a.rank < b.rank || (a.rank === b.rank && a.order < b.order);
}

/** A binary heap that can remove any item in O(log n). */
export class Heap<Item extends Ranked> {
  readonly items: Item[] = [];

  add(item: Item): void {
    this.settle(item, this.items.push(item) - 1);
  }

  remove(item: Item): void {
    if (item.index < 0) return;
    const last = this.items.pop() as Item;
    if (last !== item) this.settle(last, item.index);
    item.index = -1;
  }

  private settle(item: Item, index: number): void {
    const { items } = this;
    for (;;) {
      let next = (index - 1) >> 1;
      if (next < 0 || !precedes(item, items[next])) {
        next = 2 * index + 1;
        if (next + 1 < items.length && precedes(items[next + 1], items[next])) next++;
        if (next >= items.length || !precedes(items[next], item)) break;
      }
      items[index] = items[next];
      items[index].index = index;
      index = next;
    }
    items[index] = item;
    item.index = index;
  }
}
