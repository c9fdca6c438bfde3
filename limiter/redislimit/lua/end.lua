
-- A negative cost is a refund, and its second number is the stamp.
local reply = {0, 0, 0, 0, 0} -- sized for one key, as growing a table is slow
for i = 1, #KEYS do
  local cost, second = ARGV[2 * i + 2] + 0, ARGV[2 * i + 3] + 0
  local granted, left, wait, reset, stamp = 0, 0, 0, 0, 0
  if cost < 0 then
    refund(KEYS[i], -cost, second)
  else
    granted, left, wait, reset, stamp = take(KEYS[i], cost, second)
  end
  local at = 5 * i - 5
  reply[at + 1], reply[at + 2], reply[at + 3], reply[at + 4], reply[at + 5] = granted, max(0, left), wait, reset, stamp
end
return reply
