-- Keeps the register of a limit's nodes, and returns their number and total load.
-- KEYS: a sorted set of nodes by expiry; a hash of their loads and the "total".
-- ARGV: this node, its load or -1 to leave, milliseconds until it expires.
local call, format = redis.call, string.format
local expiries, loads = KEYS[1], KEYS[2]
local node, load, ttl = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = call('TIME')
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)

if call('ZCARD', expiries) + 1 ~= call('HLEN', loads) then
  call('DEL', expiries, loads) -- Redis has evicted one of the two
end
local total = tonumber(call('HGET', loads, 'total') or '0')

local function drop(id)
  total = total - tonumber(call('HGET', loads, id) or '0')
  call('HDEL', loads, id)
  call('ZREM', expiries, id)
end

for _, id in ipairs(call('ZRANGEBYSCORE', expiries, '-inf', format('%.0f', now), 'LIMIT', 0, 256)) do
  drop(id)
end
drop(node)
if load >= 0 then
  total = total + load
  call('ZADD', expiries, format('%.0f', now + ttl), node)
  call('HSET', loads, node, ARGV[2])
end
call('HSET', loads, 'total', format('%.0f', total))
call('PEXPIRE', expiries, ARGV[3])
call('PEXPIRE', loads, ARGV[3])
return {call('ZCARD', expiries), total}
