-- Records between two keys, in order.
local index, records, rows = KEYS[1], KEYS[2], {}
for n, key in ipairs(redis.call('ZRANGE', index, '(' .. ARGV[1], '(' .. ARGV[2], 'BYLEX', 'LIMIT', 0, ARGV[3])) do
    rows[n] = {key, redis.call('HGET', records, key)}
end
return rows
