const MOST_ENTRIES = 10_000;
export const LONGEST_ADDRESS = 100;

/** Remembers answers for recent addresses, since parsing one costs several times the decision. */
export function memoByAddress<Answer>(compute: (text: string | undefined) => Answer): typeof compute {
  const answers = new Map<string | undefined, Answer>();
  return (text) => {
    let answer = answers.get(text);
    if (answer !== undefined) return answer;
    answer = compute(text);
    if (typeof text !== "string" || text.length > LONGEST_ADDRESS) return answer;
    if (answers.size === MOST_ENTRIES) answers.clear();
    // A copy, because a slice of a header would keep the whole header alive.
    answers.set(JSON.parse(JSON.stringify(text)), answer);
    return answer;
  };
}
