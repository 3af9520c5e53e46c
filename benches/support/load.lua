-- Makes wrk post the bodies in a file, in turn. Its arguments are:
--   BODIES      one event a line; an empty file means GET
--   LINES       events in a request
--   PACE        requests a second over all connections, or 0 for as many as the server takes
--   KEY_PREFIX  gives each request its own Idempotency-Key, unless it is "-"
local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds, nanoseconds; } bench_time;
  int clock_gettime(int clock, bench_time *time);
]])

local MONOTONIC, clock = 1, ffi.new("bench_time")
local prepared, turn, key_prefix = {}, 0, nil

local function now_ms()
  ffi.C.clock_gettime(MONOTONIC, clock)
  return tonumber(clock.seconds) * 1e3 + tonumber(clock.nanoseconds) / 1e6
end

local function pace(per_second)
  local slot
  delay = function()
    local now = now_ms()
    slot = (slot or now) + 1e3 / per_second
    return math.max(0, math.floor(slot - now))
  end
end

function init(args)
  local lines, per_second, group = tonumber(args[2]), tonumber(args[3]), {}
  wrk.headers["Content-Type"] = lines == 1 and "application/json" or "application/x-ndjson"
  for event in io.lines(args[1]) do
    table.insert(group, event)
    if #group == lines then
      table.insert(prepared, wrk.format("POST", nil, nil, table.concat(group, "\n")))
      group = {}
    end
  end
  if #prepared == 0 then prepared[1] = wrk.format("GET") end
  if per_second > 0 then pace(per_second) end
  if args[4] ~= "-" then
    key_prefix = "POST " .. wrk.path .. " HTTP/1.1\r\nIdempotency-Key: " .. args[4] .. "-"
    for index, text in ipairs(prepared) do prepared[index] = text:sub((text:find("\r\n", 1, true))) end
  end
end

function request()
  turn = turn + 1
  local text = prepared[turn % #prepared + 1]
  return key_prefix and key_prefix .. turn .. text or text
end

function done(summary, latency)
  local errors = summary.errors
  io.write(('{"answered":%d,"refused":%d,"broken":%d,"seconds":%f,"p50_ms":%f,"p99_ms":%f}\n'):format(
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
