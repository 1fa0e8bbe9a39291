-- A queue's work, soonest first: its key, when it is due, and whether it is held followed by its token.
local due, work, rows = KEYS[1], KEYS[2], {}
local found = redis.call('ZRANGE', due, '-inf', '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[1], 'WITHSCORES')
for n = 1, #found, 2 do
    rows[#rows + 1] = {found[n], tonumber(found[n + 1]), redis.call('HGET', work, found[n])}
end
return rows
