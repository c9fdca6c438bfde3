
-- Sliding window and sliding log: a list of "<time> <permits> <running total>",
-- oldest first. Charges within one grain share an entry, which takes the time
-- of the latest. The line before this file sets the grains in a period; with
-- "forever" a grain is a microsecond.
period = min(forever, ceil(period))
local grain = ceil(period / grains)
local wrap = 2 ^ 52 -- running totals wrap, to stay exact
local refundReach = 256 -- entries; bounds the work of a refund

local function entry(key, index)
  local text = call('LINDEX', key, index)
  if not text then return nil end
  local at, permits, total = match(text, '(%S+) (%S+) (%S+)')
  return at + 0, permits + 0, total + 0
end

local function encode(at, permits, total)
  return format('%.0f %.0f %.0f', at, permits, total % wrap)
end

-- search returns the first index from low on whose entry is wanted. The last
-- entry must be. It doubles its step, since the answer is usually near low.
local function search(key, low, wanted)
  local function found(index)
    local at, _, total = entry(key, index)
    return not at or wanted(at, total)
  end
  local high, step = low, 1
  while not found(high) do
    low, high, step = high + 1, high + step, step * 2
  end
  while low < high do
    local middle = floor((low + high) / 2)
    if found(middle) then high = middle else low = middle + 1 end
  end
  return low
end

local function take(key, cost, calls)
  local newest, newestPermits, total = entry(key, -1)
  local now = max(clock, newest or 0)
  local first, spent = 0, 0
  if newest and newest + period > now then
    first = search(key, 0, function(at) return at + period > now end)
    local _, permits, upTo = entry(key, first)
    spent = (total - upTo) % wrap + permits
  elseif newest then
    call('DEL', key)
    newest = nil
  end

  local granted = fit(count - spent, cost, calls)
  local charge = granted * cost
  if charge > 0 then
    spent, total = spent + charge, ((total or 0) + charge) % wrap
    if newest and floor(newest / grain) == floor(now / grain) then
      call('LSET', key, -1, encode(now, newestPermits + charge, total))
    else
      call('RPUSH', key, encode(now, charge, total))
    end
    if first > 0 then call('LTRIM', key, first, -1) end
    call('PEXPIRE', key, lifetime(period))
    first, newest = 0, now
  end

  local wait = 0
  if granted < calls then
    local index = search(key, first, function(_, upTo) return (total - upTo) % wrap + cost <= count end)
    wait = entry(key, index) + period - now
  end
  return granted, count - spent, wait, spent > 0 and newest + period - now or 0, now
end

local function refund(key, permits, stamp)
  for index = -1, -refundReach, -1 do
    local at, held = entry(key, index)
    if not at or at < stamp then return end
    if floor(at / grain) == floor(stamp / grain) then
      permits = min(permits, held)
      for later = index, -1 do
        local laterAt, laterHeld, total = entry(key, later)
        call('LSET', key, later, encode(laterAt, later == index and held - permits or laterHeld, total - permits))
      end
      return
    end
  end
end
