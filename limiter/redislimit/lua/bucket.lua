
-- Token bucket: a string "<time> <permits spent> <time until full>". Counting
-- what is spent lets the state outlive a change of rate or burst.
local slack = 0.00001 -- absorbs the rounding of the stored number

local function span(permits)
  return min(forever, ceil(permits * period / count))
end

-- read returns the time, the permits spent, and the time in which the last
-- writer's rate refills them. While nodes disagree the higher rate applies.
local function read(key)
  local state = call('GET', key)
  if not state then return clock, 0, 0 end
  local at, spent, full = match(state, '(%S+) (%S+) (%S+)')
  at, spent, full = at + 0, spent + 0, full + 0
  local elapsed = max(0, clock - at)
  if elapsed >= full then return at + elapsed, 0, 0 end
  local earned = max(elapsed * count / period, spent * elapsed / full)
  return at + elapsed, max(0, spent - earned), full - elapsed
end

local function write(key, now, spent)
  local full = span(spent)
  call('SET', key, format('%.0f %.9f %.0f', now, spent, full), 'PX', lifetime(full))
  return full
end

local function take(key, cost, calls)
  local now, spent, full = read(key)
  local granted = fit(burst - spent + slack, cost, calls)
  if granted * cost > 0 then
    spent = spent + granted * cost
    full = write(key, now, spent)
  end
  local wait = 0
  if granted < calls then
    local excess = spent + cost - burst
    wait = min(span(excess), ceil(full * excess / spent))
  end
  return granted, floor(burst - spent + slack), wait, min(full, span(spent)), now + full
end

-- The stamp is when the charge would have been earned back anyway.
local function refund(key, permits, stamp)
  local now, spent = read(key)
  permits = min(permits, spent, (stamp - now) * count / period)
  if permits > 0 then write(key, now, spent - permits) end
end
