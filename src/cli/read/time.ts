import { BadLine } from "../errors.js";
import { quote } from "../text.js";
import { DECIMAL, scaleDecimal, ZERO } from "./decimal.js";

/** Decimal places from each unit to microseconds. */
export const TIME_UNITS = { s: 6, ms: 3, us: 0, ns: -3 };
export type TimeUnit = keyof typeof TIME_UNITS;

/** The year 2100. Any span before it survives the trip through a clock's milliseconds exactly. */
const END_OF_TIME_US = Date.UTC(2100, 0, 1) * 1000;

const POWERS_OF_TEN = Array.from({ length: 13 }, (_, power) => 10 ** power);
const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const ISO_DAY = /^(\d{4})[-/](\d\d?)[-/](\d\d?)$/;
const LOG_DAY = /^(\d\d?)\/([a-z]{3})\/(\d{4})$/i;
const ZONE = /^ ?(?:Z|UTC|GMT|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?(?: UTC)?)?$/i;
/** Day, hour, minute, seconds, zone. */
const DATE_TIME =
  /^(\d{4}[-/]\d\d?[-/]\d\d?(?=[T ])|\d\d?\/[a-z]{3}\/\d{4}(?=:)).([01]?\d|2[0-3]):([0-5]\d):((?:[0-5]\d|60)(?:[.,]\d{1,12})?)(.{0,11})$/i;

function dayStartMs(text: string): number {
  const iso = ISO_DAY.exec(text);
  const log = LOG_DAY.exec(text) as RegExpExecArray;
  const [year, month, day] = iso
    ? [+iso[1], +iso[2] - 1, +iso[3]]
    : [+log[3], MONTHS.indexOf(log[2].toLowerCase()), +log[1]];
  const date = new Date(Date.UTC(year, month, day));
  return date.getUTCFullYear() === year && date.getUTCMonth() === month ? date.getTime() : Number.NaN;
}

function zoneOffsetMs(text: string): number {
  const zone = ZONE.exec(text);
  if (zone === null) return Number.NaN;
  const [, sign, hours = 0, minutes = 0] = zone;
  return (sign === "-" ? -60_000 : 60_000) * (+hours * 60 + +minutes);
}

/** Neighbouring lines nearly always share their day and zone. */
function rememberingLast(parse: (text: string) => number): (text: string) => number {
  let lastText: string | undefined;
  let lastValue = 0;
  return (text) => {
    if (text !== lastText) {
      lastValue = parse(text);
      lastText = text;
    }
    return lastValue;
  };
}

const dayStart = rememberingLast(dayStartMs);
const zoneOffset = rememberingLast(zoneOffsetMs);

/** The last date parsed in full. Most dates differ from it only in their seconds. */
const last = { codes: new Uint16Array(64), length: -1, secondsAt: 0, zoneAt: 0, minuteUs: 0 };

function parseDateInFullUs(text: string): number {
  const parts = DATE_TIME.exec(text);
  if (parts === null) {
    throw new BadLine(
      `time ${quote(text)} is neither a number like 12.5 nor a date like 2025-01-29 18:17:03.5`,
    );
  }
  const [, day, hour, minute, seconds, zone] = parts;
  const minuteUs = (dayStart(day) - zoneOffset(zone) + (+hour * 60 + +minute) * 60_000) * 1000;
  if (!(minuteUs >= 0 && minuteUs < END_OF_TIME_US)) {
    throw new BadLine(
      `time ${quote(text)} needs a real day from 1970 to 2099, and a zone like Z, +01:00 or none`,
    );
  }
  for (let at = 0; at < text.length; at++) last.codes[at] = text.charCodeAt(at);
  last.length = text.length;
  last.zoneAt = text.length - zone.length;
  last.secondsAt = last.zoneAt - seconds.length;
  last.minuteUs = minuteUs;
  return minuteUs + scaleDecimal(seconds.replace(",", "."), TIME_UNITS.s);
}

/** `NaN` unless `text` is the last date again but for the digits of its seconds. */
function inLastMinuteUs(text: string): number {
  const { codes, length, secondsAt, zoneAt, minuteUs } = last;
  if (text.length !== length) return Number.NaN;
  const pointAt = secondsAt + 2;
  let digits = 0;
  for (let at = 0; at < length; at++) {
    const code = text.charCodeAt(at);
    if (at < secondsAt || at === pointAt || at >= zoneAt) {
      if (code !== codes[at]) return Number.NaN;
    } else if (code >= ZERO && code <= ZERO + 9) digits = digits * 10 + (code - ZERO);
    else return Number.NaN;
  }
  const perSecond = POWERS_OF_TEN[Math.max(0, zoneAt - pointAt - 1)];
  if (digits >= 60 * perSecond) return Number.NaN;
  return minuteUs + (perSecond <= 1e6 ? digits * (1e6 / perSecond) : Math.round(digits / (perSecond / 1e6)));
}

export function parseDateUs(text: string): number {
  return inLastMinuteUs(text) || parseDateInFullUs(text);
}

export function isTime(text: string): boolean {
  return DECIMAL.test(text) || DATE_TIME.test(text);
}

/** Whole microseconds from a number in `unit` or a date. A date with no zone is UTC. */
export function parseTimeUs(text: string, unit: TimeUnit): number {
  const dateUs = inLastMinuteUs(text);
  if (dateUs) return dateUs;
  if (!DECIMAL.test(text)) return parseDateInFullUs(text);
  const timeUs = scaleDecimal(text, TIME_UNITS[unit]);
  if (timeUs < END_OF_TIME_US) return timeUs;
  throw new BadLine(
    `time ${quote(text)} is too large for the unit "${unit}"; set --time-unit to ms, us or ns`,
  );
}
