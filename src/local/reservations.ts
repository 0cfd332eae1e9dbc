import { Cancellation, Operation, Receipt, Slot } from "../../assembly/layout.js";
import type { BuriedReceipts, ReceiptFields } from "../waiting/buried.js";
import type { Ledger, Target } from "./ledger.js";

export function copyReceipt({ machine: { slotFloats } }: Ledger): ReceiptFields {
  const first = Slot.Receipt >> 3;
  const receipt = new Array<number>((Receipt.Saved >> 3) + slotFloats[first + (Receipt.SavedCount >> 3)]);
  for (let field = 0; field < receipt.length; field++) receipt[field] = slotFloats[first + field];
  return receipt;
}

export function cancelReceipt(
  ledger: Ledger,
  buried: BuriedReceipts,
  target: Target,
  first: ReceiptFields,
): void {
  const nowUs = ledger.tick();
  for (let receipt: ReceiptFields | undefined = first; receipt; ) {
    ledger.machine.slotFloats.set(receipt, Slot.Receipt >> 3);
    const result: number = ledger.perform(target, Operation.Cancel, 0, 0, false, null);
    if (result === Cancellation.Buried) buried.add(copyReceipt(ledger), nowUs);
    receipt = result === Cancellation.Undone ? buried.takeUnder(receipt) : undefined;
  }
}
