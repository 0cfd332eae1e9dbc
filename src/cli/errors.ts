/** The command line is wrong. */
export class UsageError extends Error {}

/**
 * A line that cannot be read, and why. Not an `Error`: it is always caught where the line's number is
 * known, and a stack trace for each of a million skipped lines would cost more than the replay.
 */
export class BadLine {
  constructor(readonly why: string) {}
}
