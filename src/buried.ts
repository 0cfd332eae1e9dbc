import { Receipt } from "../assembly/layout.js";

/** The fields of `Receipt` in assembly/layout.ts. */
export type ReceiptFields = number[];

const idOf = (receipt: ReceiptFields, serialsBack: number): string =>
  `${receipt[Receipt.Generation >> 3]}:${(receipt[Receipt.Serial >> 3] - serialsBack) | 0}`;

/** Cancelled reservations with later ones on top. When those go too, these are undone in turn. */
export class BuriedReceipts {
  private readonly receipts = new Map<string, ReceiptFields>();
  private pruneAtSize = 64;

  add(receipt: ReceiptFields, nowUs: number): void {
    this.receipts.set(idOf(receipt, 0), receipt);
    if (this.receipts.size < this.pruneAtSize) return;
    for (const [id, fields] of this.receipts)
      if (fields[Receipt.GrantUs >> 3] < nowUs) this.receipts.delete(id);
    this.pruneAtSize = 2 * this.receipts.size + 64;
  }

  /** The one that `undone` lay on, if it was cancelled. */
  takeUnder(undone: ReceiptFields): ReceiptFields | undefined {
    const receipt = this.receipts.get(idOf(undone, 1));
    this.receipts.delete(idOf(undone, 1));
    return receipt;
  }
}
