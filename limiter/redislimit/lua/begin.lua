-- A limit's script is this file, one algorithm and end.lua.
-- ARGV: count, period in microseconds, burst, then two numbers for each key.
-- Text becomes a number by "+ 0", since tonumber would parse it twice.
local call, format, match = redis.call, string.format, string.match
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local count, period, burst = ARGV[1] + 0, ARGV[2] + 0, ARGV[3] + 0
local time = call('TIME')
local clock = time[1] * 1000000 + time[2]

-- About a century, in microseconds. Longer spans would not be exact.
local forever = 2 ^ 51

-- lifetime is the expiry, in milliseconds, of state that matters for span.
local function lifetime(span)
  return format('%.0f', ceil(span / 1000) + 1000)
end

-- fit is how many calls of one cost the room allows.
local function fit(room, cost, calls)
  if cost == 0 then return calls end
  return max(0, min(calls, floor(room / cost)))
end

-- An algorithm defines two functions.
--   take(key, cost, calls) charges as many calls as fit. It returns their
--     number, the permits left, the wait for one more call if not all fit, the
--     time until the key is as new, and a stamp.
--   refund(key, permits, stamp) undoes the charge that has that stamp.
-- Neither lets a key's stored time decrease, and a refusal charges nothing.
