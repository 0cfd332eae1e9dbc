// A short cut for the call that matters most: an admission, for a client with nothing pending and no wide
// bucket. It goes from the stored bytes to the new ones without building a client, in a quarter of the
// time. For anything else it gives up, having changed nothing, and the full routine decides.
import { Outcome, TWO_TO_53 } from "../../../assembly/layout.js";
import { Stored } from "../protocol.js";

const CHUNK = Stored.ChunkEntries;
const BYTES = Stored.EntryBytes;

export const admit: string = `
local fields = { ${Stored.Version}, 0, 0, 0, 0, '', 0, 0 }

local function admit(key, value, terms, amount, describes)
  local policy, nowUs, timeUs, at = terms.policy, readingUs, readingUs, nil
  if value then
    local version, hasExtras, revision, seenUs, stamp
    version, hasExtras, revision, seenUs, stamp, timeUs, at = decode('<BBBdHc0d', value)
    if version ~= ${Stored.Version} or hasExtras ~= 0 or stamp ~= policy.stamp or seenUs > nowUs or timeUs > nowUs
      or (revision ~= terms.revision and seenUs <= terms.sinceUs) then return end
  end
  local fields, count, wholeUs, least, tightest, filled, emptied = fields, 7, nowUs, huge, 0, nil, nil
  for index = 1, #policy do
    local limit = policy[index]
    local left, untilUs
    if limit.isBucket then
      local debt, ticks, refill = 0, limit.ticksPerAmount, limit.refill
      if value then
        debt, at = decode('<d', value, at)
        debt = debt - (nowUs - timeUs) * refill
      end
      if debt > (limit.capacity - amount) * ticks then return end
      if debt < limit.marginTicks then debt = limit.marginTicks end
      debt, count = debt + amount * ticks, count + 1
      fields[count], untilUs = debt, nowUs + ceil(debt / refill)
      left = describes and limit.capacity - ceil(debt / ticks)
    else
      local sealed, base, total, newestUs, kept, chunks = 0, 0, 0, -huge, '', ''
      local from, oldestUs, id, first
      if value then
        local tailBytes
        sealed, base, tailBytes, from = decode('<I4dH', value, at)
        at, total = from + tailBytes, base
        if tailBytes > 0 then newestUs, total = decode('<dd', value, at - ${BYTES}) end
      end
      local stepUs = limit.stepUs
      untilUs = (stepUs > 0 and floor((nowUs + limit.leadUs) / stepUs) * stepUs or nowUs) + limit.lagUs
      if newestUs > untilUs or (newestUs > nowUs and limit.isOpened) then untilUs = newestUs end
      local to = value and at - (untilUs == newestUs and ${BYTES + 1} or 1)
      if sealed > 0 then
        oldestUs, id, first, at = decode('<ddd', value, at)
        local field, chunk, sum
        local reads = 0
        while oldestUs <= nowUs do
          if not chunk then
            if sealed == 0 or reads == 2 then return end
            field, reads = fieldOf(id, floor(first / ${CHUNK})), reads + 1
            chunk = call('HGET', key, field)
          end
          local entryUs
          entryUs, sum = decode('<dd', chunk, first % ${CHUNK} * ${BYTES} + 1)
          if entryUs > nowUs then
            oldestUs = entryUs
          else
            base, first, sealed = sum, first + 1, sealed - 1
            if first % ${CHUNK} == 0 then
              emptied, chunk = emptied or {}, nil
              emptied[#emptied + 1] = field
            end
          end
        end
        if to - from + 1 == ${CHUNK * BYTES} then
          filled = filled or {}
          filled[#filled + 1], filled[#filled + 2] = fieldOf(id, (first + sealed) / ${CHUNK}), sub(value, from, to)
          sealed, from = sealed + ${CHUNK}, to + 1
        end
        chunks = encode('<ddd', oldestUs, id, first)
      elseif newestUs <= nowUs then
        base, to = total, nil
      else
        while from < to do
          local entryUs, sum = decode('<dd', value, from)
          if entryUs > nowUs then break end
          base, from = sum, from + ${BYTES}
        end
        if to - from + 1 >= ${Stored.UnsealedEntries * BYTES} then return end
      end
      if to and to > from then kept = sub(value, from, to) end
      left = limit.capacity - amount - (total < base and total - base + ${TWO_TO_53} or total - base)
      if left < 0 then return end
      total = total - ${TWO_TO_53} + amount
      fields[count + 1], fields[count + 2], fields[count + 3], fields[count + 4] = sealed, base, #kept + ${BYTES}, kept
      fields[count + 5], fields[count + 6], fields[count + 7] = untilUs, total < 0 and total + ${TWO_TO_53} or total, chunks
      count = count + 7
    end
    if untilUs > wholeUs then wholeUs = untilUs end
    if describes and left < least then least, tightest = left, index - 1 end
  end
  if value and at ~= #value + 1 then return end
  fields[3], fields[4], fields[5], fields[6], fields[7] = terms.revision, nowUs, #policy.stamp, policy.stamp, nowUs
  put(key, encode(policy.layout, unpack(fields, 1, count)), wholeUs)
  if filled then call('HSET', key, unpack(filled)) end
  if emptied then call('HDEL', key, unpack(emptied)) end
  return describes and { ${Outcome.Allowed}, nowUs, nowUs, exact(wholeUs), least > 0 and least or 0, tightest } or 0
end
`;
