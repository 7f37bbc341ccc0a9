-- Turns the list of a request's limits into the headers that the pools' filters read: h1, h1-cost, h2, ... and h-wait.

-- The first four numbers of an address: all of an IPv4 one, and of an IPv6 one the /64, since a client can choose the rest.
local function firstFour(address)
  -- With these prefixes it is an IPv4 client, seen through an IPv6 socket or through NAT64.
  local text, mapped = address:gsub("^::ffff:", "")
  if mapped == 0 and not text:find("^64:ff9b::") then
    local _, colons = text:gsub(":", "")
    text = text:gsub("^::", "0::"):gsub("::", ":" .. string.rep("0:", 8 - colons))
  end
  return text:match("^%x+[:.]+%x+[:.]*%x*[:.]*%x*") or ""
end

-- Three bytes that a header may hold. A whole key then has 22, which Envoy keeps without an allocation of its own.
local function packed(digits)
  local number = tonumber(digits, 16)
  return string.char(128 + number % 128, 128 + math.floor(number / 128) % 128, 128 + math.floor(number / 16384))
end

function envoy_on_request(request)
  local headers = request:headers()
  local client = firstFour(headers:get("client") or ""):gsub("(%x+)[:.]*", packed)
  local used = {}
  for pool, key, cost, wait in (headers:get("limits") or ""):gmatch("(%a+) (%S+) (%d+) (%d+)") do
    used[pool] = (used[pool] or 0) + 1
    headers:add(pool .. used[pool], key .. client)
    headers:add(pool .. used[pool] .. "-cost", cost)
    if used[pool] == 1 then -- The strictest comes first.
      headers:add(pool .. "-wait", wait)
    end
  end
end
