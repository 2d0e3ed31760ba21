// What must be atomic on the server. docs/format-tiers.md describes the keys.
//
// Each script has the prefix and the size of a page as its first two arguments, and gives nil for a file that is not
// there.
#pragma once

#include <string_view>

namespace hcompress::tiers::scripts {

// Once a script has written, it may go on though the server is full. Without that, a full one could not be drained.
inline constexpr std::string_view kPrelude = R"(
local p, page, a, b, c = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local names = p .. ':names'
local function file(id) return p .. ':file:' .. id end
local function locks(id) return p .. ':locks:' .. id end
local function data(id, index) return p .. ':data:' .. id .. ':' .. index end
local function size(id) return tonumber(redis.call('HGET', file(id), 'size')) end
local function may_write() redis.call('DEL', p .. ':nothing') end
local function set_size(id, bytes)
  redis.call('HSET', file(id), 'size', string.format('%d', bytes), 'changed', redis.call('TIME')[1])
end
local function drop(id, from, to)
  for index = math.ceil(from / page), math.ceil(to / page) - 1 do redis.call('UNLINK', data(id, index)) end
end
local function destroy(id)
  drop(id, 0, size(id) or 0)
  redis.call('DEL', file(id), locks(id))
end
local function is_locked(id, holder, kind)
  local held = redis.call('HGETALL', locks(id))
  for i = 1, #held, 2 do
    local conflicts = held[i] ~= holder and (kind == 'x' or held[i + 1] == 'x')
    if conflicts and redis.call('PUBSUB', 'NUMSUB', string.match(held[i], '^(.*)/'))[2] > 0 then return true end
  end
  return false
end
)";

// name, ID, holder. Gives 0 if the name is taken.
inline constexpr std::string_view kCreate = R"(
may_write()
redis.call('HSETNX', names, a, b)
if redis.call('HGET', names, a) ~= b then return 0 end
set_size(b, 0)
redis.call('HSET', locks(b), c, 'x')
return 1)";

// name, or '' and ID. Gives the ID, the size and the time of the last change.
inline constexpr std::string_view kStatus = R"(
local id = b or redis.call('HGET', names, a)
return id and size(id) and {id, size(id), redis.call('HGET', file(id), 'changed')} or false)";

// The start of the names. Gives names and sizes in turn.
inline constexpr std::string_view kList = R"(
local all, found = redis.call('HGETALL', names), {}
for i = 1, #all, 2 do
  if string.sub(all[i], 1, #a) == a then
    found[#found + 1] = all[i]
    found[#found + 1] = size(all[i + 1]) or 0
  end
end
return found)";

// ID, and the start and the end of what has just been written.
inline constexpr std::string_view kWritten = R"(
if not size(a) then
  drop(a, b - b % page, tonumber(c))
  return false
end
set_size(a, math.max(size(a), tonumber(c)))
return 1)";

// ID, size.
inline constexpr std::string_view kResize = R"(
local old, new = size(a), tonumber(b)
if not old then return false end
may_write()
drop(a, new, old)
local last = data(a, math.floor(new / page))
if new < old and redis.call('EXISTS', last) == 1 then
  redis.call('SETRANGE', last, new % page, string.rep('\0', page - new % page))
end
set_size(a, new)
return 1)";

// ID, holder, and s or x. Gives whether it is taken.
inline constexpr std::string_view kLock = R"(
if not size(a) then return false end
if is_locked(a, b, c) then return 0 end
may_write()
redis.call('HSET', locks(a), b, c)
return 1)";

// name. Gives whether nobody has it in use.
inline constexpr std::string_view kIsAbandoned = R"(
local id = redis.call('HGET', names, a)
return id and not is_locked(id, '', 's') and 1 or 0)";

// The old name and the new.
inline constexpr std::string_view kRename = R"(
local id, replaced = redis.call('HGET', names, a), redis.call('HGET', names, b)
if not id then return false end
redis.call('HDEL', names, a)
if replaced and replaced ~= id then destroy(replaced) end
redis.call('HSET', names, b, id)
return 1)";

// name.
inline constexpr std::string_view kRemove = R"(
local id = redis.call('HGET', names, a)
if not id then return false end
redis.call('HDEL', names, a)
destroy(id)
return 1)";

}  // namespace hcompress::tiers::scripts
