// The script: it reads a plan (see ../plan.ts), and answers with the server's time and then each call.
import { Kind, MAX_EXACT } from "../../../assembly/layout.js";
import { Command, Stored } from "../protocol.js";
import { account } from "./account.js";
import { admit } from "./admit.js";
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
local call, decode, encode, sub, format = redis.call, struct.unpack, struct.pack, string.sub, string.format
local floor, ceil, huge, unpack, pcall, KEYS = math.floor, math.ceil, math.huge, unpack, pcall, KEYS
local plan, time = ARGV[1], call('TIME')
local serverUs = time[1] * 1e6 + time[2]
local answers = { serverUs }
local isLive, deadlineUs, termsCount, at = decode('<BdB', plan)
if isLive == 0 or serverUs > deadlineUs then return answers end

local readingUs, clockIsOwn, lastLifeMs, lifeText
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
  return number == huge and 'Infinity' or format('%.17g', number)
end

local function policyOf(stamp)
  if policies[stamp] then return policies[stamp] end
  local numbers = { cmsgpack.unpack(stamp) }
  local policy = { stamp = stamp, scale = numbers[1], maxAmount = huge, layout = '<BBBdHc0d' }
  for from = 2, #numbers, 8 do
    local kind, capacity, a, b, c, d, e, f = unpack(numbers, from, from + 7)
    policy[#policy + 1] = kind < ${Kind.Window} and {
      isBucket = true, isWide = kind == ${Kind.WideBucket}, capacity = capacity,
      ticksPerAmount = a, refill = b, divisor = c, marginTicks = d, warmUpUs = e, slowdown = f,
    } or {
      isOpened = kind == ${Kind.OpenedWindow}, capacity = capacity,
      leadUs = a, stepUs = b, lagUs = c, spanUs = d, shortestLifeUs = e,
    }
    -- How admit writes this policy's clients, if it can.
    policy.layout = kind ~= ${Kind.WideBucket} and policy.layout and policy.layout .. (kind == ${Kind.Bucket} and 'd' or 'I4dHc0ddc0')
    if capacity < policy.maxAmount then policy.maxAmount = capacity end
  end
  policies[stamp] = policy
  return policy
end

local function fieldOf(id, number)
  return encode('<dd', id, number)
end

local function put(key, value, untilUs)
  local lifeMs = untilUs <= ${MAX_EXACT} and ceil((untilUs - readingUs) / 1000)
  if lifeMs and clockIsOwn and lifeMs < ${SHORTEST_LIFE_ON_OWN_CLOCK_MS} then lifeMs = ${SHORTEST_LIFE_ON_OWN_CLOCK_MS} end
  -- Redis is slow to turn a number into an argument.
  if lifeMs ~= lastLifeMs then lastLifeMs, lifeText = lifeMs, lifeMs and format('%d', lifeMs) end
  if hashed[key] then
    call('HSET', key, '${Stored.HeadField}', value)
    if lifeMs then call('PEXPIRE', key, lifeText) else call('PERSIST', key) end
  elseif lifeMs then call('PSETEX', key, lifeText, value)
  else call('SET', key, value) end
  values[key] = value
end
${admit}
-- A script makes its functions anew at each run, so these are made only when needed.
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

-- To MGET, a key of any other type is missing. Counting tells whether any such is among them.
local strings, stringCount = call('MGET', unpack(KEYS)), 0
for index = 1, #strings do
  if strings[index] then stringCount = stringCount + 1 end
end
local hasOtherTypes = stringCount < #KEYS and call('EXISTS', unpack(KEYS)) > stringCount

local done = 0
while at <= #plan do
  local command, count, termsIndex, cost, argument, detailBytes
  command, count, termsIndex, readingUs, cost, argument, detailBytes, at = decode('<BBBdddH', plan, at)
  local terms, detail = allTerms[termsIndex], sub(plan, at, at + detailBytes - 1)
  at, clockIsOwn = at + detailBytes, readingUs < huge
  if not clockIsOwn then readingUs = serverUs end
  local amount = toAmount(cost, terms.policy.scale)
  local isPlain = command <= ${Command.Consume} and terms.policy.layout and amount > 0 and amount <= terms.policy.maxAmount
  for index = done + 1, done + count do
    local key = KEYS[index]
    local value = values[key]
    if value == nil then
      value = strings[index]
      if not value and hasOtherTypes then
        -- Whatever is not a client's hash reads as '', which is in no format.
        value = redis.pcall('HGET', key, '${Stored.HeadField}')
        if type(value) == 'table' or (not value and call('EXISTS', key) == 1) then value = '' end
        if value then hashed[key] = true end
      end
    end
    local succeeded, answer
    if isPlain then succeeded, answer = pcall(admit, key, value, terms, amount, command == ${Command.Consume}) end
    if succeeded and answer then
      answers[index + 1] = answer
    else
      perform = perform or definePerform()
      perform(key, value, terms, command, cost, argument, detail)
    end
  end
  done = done + count
end
return answers
`;
