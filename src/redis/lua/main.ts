// The script: it reads a plan (see ../plan.ts), and answers with the server's time and then each call.
import { Kind, MAX_EXACT } from "../../../assembly/layout.js";
import { Stored } from "../protocol.js";
import { account } from "./account.js";
import { arithmetic } from "./arithmetic.js";
import { bucket } from "./bucket.js";
import { log } from "./log.js";
import { migrate } from "./migrate.js";
import { operations } from "./operations.js";
import { storage } from "./storage.js";
import { window } from "./window.js";

/** Redis expires keys by its own clock, and an injected one may be standing still. */
const SHORTEST_LIFE_ON_OWN_CLOCK_MS = 60_000;

export const SCRIPT: string = `
local call, decode, encode, sub = redis.call, struct.unpack, struct.pack, string.sub
local floor, ceil, huge = math.floor, math.ceil, math.huge
local plan, time = ARGV[1], call('TIME')
local serverUs = time[1] * 1e6 + time[2]
local answers = { serverUs }
local isLive, deadlineUs, termsCount, at = decode('<BdB', plan)
if isLive == 0 or serverUs > deadlineUs then return answers end

local readingUs, clockIsOwn
-- By key: what this script has written, and whether the key is a hash.
local values, hashed, policies = {}, {}, {}

local function toAmount(units, scale)
  local scaled = units * scale
  local whole = floor(scaled)
  return scaled - whole > scaled * 1e-15 and whole + 1 or whole
end

-- A reply holds only whole numbers.
local function exact(number)
  if number <= ${MAX_EXACT} then return number end
  return number == huge and 'Infinity' or string.format('%.17g', number)
end

local function policyOf(stamp)
  if policies[stamp] then return policies[stamp] end
  local numbers = { cmsgpack.unpack(stamp) }
  local policy = { stamp = stamp, scale = numbers[1], maxAmount = huge }
  for from = 2, #numbers, 8 do
    local kind, capacity, a, b, c, d, e, f = unpack(numbers, from, from + 7)
    policy[#policy + 1] = kind < ${Kind.Window} and {
      isBucket = true, isWide = kind == ${Kind.WideBucket}, capacity = capacity,
      ticksPerAmount = a, refill = b, divisor = c, marginTicks = d, warmUpUs = e, slowdown = f,
    } or {
      isOpened = kind == ${Kind.OpenedWindow}, capacity = capacity,
      leadUs = a, stepUs = b, lagUs = c, spanUs = d, shortestLifeUs = e,
    }
    if capacity < policy.maxAmount then policy.maxAmount = capacity end
  end
  policies[stamp] = policy
  return policy
end

local function put(key, value, untilUs)
  local lifeMs = untilUs <= ${MAX_EXACT} and ceil((untilUs - readingUs) / 1000)
  if lifeMs and clockIsOwn and lifeMs < ${SHORTEST_LIFE_ON_OWN_CLOCK_MS} then lifeMs = ${SHORTEST_LIFE_ON_OWN_CLOCK_MS} end
  values[key] = value
  if hashed[key] then
    call('HSET', key, '${Stored.HeadField}', value)
    if lifeMs then call('PEXPIRE', key, lifeMs) else call('PERSIST', key) end
  elseif lifeMs then call('PSETEX', key, lifeMs, value)
  else call('SET', key, value) end
end

local function definePerform()
local max, min, concat = math.max, math.min, table.concat
local nowUs
${arithmetic}${bucket}${log}${window}${account}${migrate}${storage}${operations}
end

local allTerms, perform = {}, nil
for index = 1, termsCount do
  local revision, sinceUs, stamp, historyBytes
  revision, sinceUs, stamp, historyBytes, at = decode('<BdHc0H', plan, at)
  allTerms[index] = { policy = policyOf(stamp), revision = revision, sinceUs = sinceUs, history = sub(plan, at, at + historyBytes - 1) }
  at = at + historyBytes
end

local strings, done = call('MGET', unpack(KEYS)), 0
while at <= #plan do
  local command, count, termsIndex, cost, argument, detailBytes
  command, count, termsIndex, readingUs, cost, argument, detailBytes, at = decode('<BBBdddH', plan, at)
  local terms, detail = allTerms[termsIndex], sub(plan, at, at + detailBytes - 1)
  at, clockIsOwn = at + detailBytes, readingUs < huge
  if not clockIsOwn then readingUs = serverUs end
  for index = done + 1, done + count do
    local key = KEYS[index]
    local value = values[key]
    if value == nil then
      value = strings[index]
      if not value then
        -- To MGET, a key of any other type is missing. One that is not a client's reads as ''.
        value = redis.pcall('HGET', key, '${Stored.HeadField}')
        if type(value) == 'table' or (not value and call('EXISTS', key) == 1) then value = '' end
        if value then hashed[key] = true end
      end
    end
    perform = perform or definePerform()
    perform(key, value, terms, command, cost, argument, detail)
  end
  done = done + count
end
return answers
`;
