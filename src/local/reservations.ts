import { Cancellation, Operation, Receipt, Slot } from "../../assembly/layout.js";
import type { BuriedReceipts, ReceiptFields } from "../buried.js";
import type { Ledger, Target } from "./ledger.js";

export function copyReceipt({ machine: { slotFloats: from } }: Ledger): ReceiptFields {
  const at = Slot.Receipt >> 3;
  // A literal is several times faster to make, and the usual policy has one bucket cell to save.
  const receipt = [
    from[at],
    from[at + 1],
    from[at + 2],
    from[at + 3],
    from[at + 4],
    from[at + 5],
    from[at + 6],
    from[at + 7],
  ];
  while (receipt.length < (Receipt.Saved >> 3) + receipt[Receipt.SavedCount >> 3])
    receipt.push(from[at + receipt.length]);
  return receipt;
}

export function cancelReceipt(
  ledger: Ledger,
  buried: BuriedReceipts,
  target: Target,
  first: ReceiptFields,
): void {
  const nowUs = ledger.nowUs();
  for (let receipt: ReceiptFields | undefined = first; receipt; ) {
    ledger.machine.slotFloats.set(receipt, Slot.Receipt >> 3);
    const result: number = ledger.perform(target, Operation.Cancel, 0, 0, null);
    if (result === Cancellation.Buried) buried.add(copyReceipt(ledger), nowUs);
    receipt = result === Cancellation.Undone ? buried.takeUnder(receipt) : undefined;
  }
}
