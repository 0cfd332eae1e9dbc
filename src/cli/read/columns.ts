import { UsageError } from "../errors.js";
import { quote } from "../text.js";
import type { TimeUnit } from "./time.js";

const TIME_NAMES = [
  "timestamp",
  "time",
  "ts",
  "datetime",
  "timeiso8601",
  "timelocal",
  "arrival",
  "date",
  "t",
];

/** In order of preference, as `simplify` leaves them. */
const USUAL_NAMES = {
  time: [...TIME_NAMES, "arrivaltime", "eventtime", "createdat", "epoch"].flatMap((name) =>
    ["", "utc", "s", "seconds", "ms", "us", "ns"].map((suffix) => name + suffix),
  ),
  client: [
    ...["client", "clientid", "key", "apikey", "clientip", "ip", "ipaddress", "remoteaddr", "remoteip"],
    ...["user", "userid", "username", "account", "accountid", "tenant", "tenantid"],
  ],
  cost: ["cost", "weight"],
};

export const NO_COLUMN = -1;

const simplify = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/** Finds the column that was asked for, or else one with a usual name. */
export function findColumn(header: string[], role: keyof typeof USUAL_NAMES, asked?: string): number {
  if (asked === "") return NO_COLUMN;
  const exact = asked !== undefined && header.includes(asked);
  const names = exact ? header : header.map(simplify);
  const wanted = asked === undefined ? USUAL_NAMES[role] : [exact ? asked : simplify(asked)];
  const name = wanted.find((candidate) => candidate !== "" && names.includes(candidate));
  if (name === undefined) return NO_COLUMN;
  const column = names.indexOf(name);
  if (names.lastIndexOf(name) === column) return column;
  throw new UsageError(`two columns are called ${quote(header[column])}; rename one`);
}

/** The unit in a name such as `time_ms`, `timeMs` or `Time (ms)`. */
export function unitInName(name: string): TimeUnit | undefined {
  const lastWord = /(?:[^a-z]|^)(ms|us|ns)[)\]]?$/i.exec(name.replace(/([a-z])([A-Z])/g, "$1 $2"));
  const joined = /^(?:timestamp|time|ts|epoch)(ms|us|ns)$/i.exec(name);
  return (lastWord ?? joined)?.[1].toLowerCase() as TimeUnit | undefined;
}
