
-- Fixed window: a string "<time> <permits spent>". Windows begin at multiples
-- of the period since 1970.
period = min(forever, ceil(period))

local function read(key)
  local now, spent = clock, 0
  local state = call('GET', key)
  if state then
    local at, stored = match(state, '(%S+) (%S+)')
    at = at + 0
    now = max(clock, at)
    if at >= now - now % period then spent = stored + 0 end
  end
  return now, spent, period - now % period
end

local function write(key, now, spent, rest)
  call('SET', key, format('%.0f %.0f', now, spent), 'PX', lifetime(rest))
end

local function take(key, cost, calls)
  local now, spent, rest = read(key)
  local granted = fit(count - spent, cost, calls)
  if granted * cost > 0 then
    spent = spent + granted * cost
    write(key, now, spent, rest)
  end
  return granted, count - spent, granted < calls and rest or 0, spent > 0 and rest or 0, now
end

local function refund(key, permits, stamp)
  local now, spent, rest = read(key)
  if spent > 0 and stamp >= now + rest - period then
    write(key, now, max(0, spent - permits), rest)
  end
end
