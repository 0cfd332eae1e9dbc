const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MONTH = `(?<month>${MONTHS.join("|")})`;
const TIME = "(?<hour>[01]\\d|2[0-3]):(?<minute>[0-5]\\d):(?<second>[0-5]\\d|60)";

/** RFC 9110's three forms. `Date.parse` would read the last as local time, and "1.5" as a date. */
const DATE_FORMS = [
  `^[A-Z][a-z]{2}, (?<day>\\d\\d?) ${MONTH} (?<year>\\d{4}) ${TIME} GMT$`,
  `^[A-Z][a-z]{2,5}day, (?<day>\\d\\d)-${MONTH}-(?<year>\\d\\d) ${TIME} GMT$`,
  `^[A-Z][a-z]{2} ${MONTH} (?<day>[ \\d]\\d) ${TIME} (?<year>\\d{4})$`,
].map((form) => new RegExp(form));

/** A two-digit year is the latest that is at most 50 years ahead. */
function fullYear(digits: string, nowMs: number): number {
  if (digits.length === 4) return Number(digits);
  const latest = new Date(nowMs).getUTCFullYear() + 50;
  return latest - ((latest - Number(digits)) % 100);
}

function parseHttpDate(text: string | null, nowMs: number): number | undefined {
  const fields = DATE_FORMS.map((form) => form.exec(text ?? "")?.groups).find(Boolean);
  if (fields === undefined) return undefined;
  const { year, month, day, hour, minute, second } = fields;
  const midnight = new Date(0);
  midnight.setUTCFullYear(fullYear(year, nowMs), MONTHS.indexOf(month), Number(day));
  if (midnight.getUTCDate() !== Number(day)) return undefined;
  return midnight.getTime() + ((Number(hour) * 60 + Number(minute)) * 60 + Number(second)) * 1000;
}

/** A count as headers write it. Fractions are not standard, but some servers send them. */
export function parseAmount(text: string | null): number | undefined {
  return /^\d+(?:\.\d+)?$/.test(text ?? "") ? Number(text) : undefined;
}

/** The wait that `Retry-After` asks for, or `undefined` if it is missing or malformed. */
export function retryAfterMs(headers: Headers, nowMs: number): number | undefined {
  const text = headers.get("retry-after");
  const seconds = parseAmount(text);
  if (seconds !== undefined) return seconds * 1000;
  const untilMs = parseHttpDate(text, nowMs);
  if (untilMs === undefined) return undefined;
  // Measured on the server's own clock where it tells us, so that ours may be wrong.
  return Math.max(0, untilMs - (parseHttpDate(headers.get("date"), nowMs) ?? nowMs));
}
