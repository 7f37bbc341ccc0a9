-- Recognizes the 502 with which Knative's activator or queue-proxy reports a failed connection: Go's http.Error,
-- with the transport's error as the whole body. proxyerrors.go has the names of the headers that this sets.

-- Any further header shows another author. That includes a gateway on a second hop, which has done its own retrying.
local proxyHeaders = {
  [":status"] = true, ["content-type"] = true, ["x-content-type-options"] = true,
  ["content-length"] = true, date = true, connection = true,
}
local longestReport = 300

-- What Go's transports put around an error, outermost first.
local wrappers = {
  "^net/http: HTTP/1%.x transport connection broken: (.+)$",
  "^readLoopPeekFailLocked: (.+)$",
  "^readfrom tcp %S+: (.+)$",
  "^http2: Transport: cannot retry err %[(.+)%] after Request%.Body was written; .+$",
}

local dropsWithoutAddress = {
  "^EOF$",
  "^unexpected EOF$",
  "^http: server closed idle connection$",
  "^http2: client conn is closed$",
  "^http2: client conn not usable$",
  "^http2: client conn could not be established$",
  "^http2: client connection force closed via ClientConn%.Close$",
  -- Go has sent the request again by itself, after the failed connection closed its body.
  "^ReverseProxy does an invalid Read on closed Body$",
  -- The same over h2c, in the proxies that are built on net/http's own HTTP/2.
  "^net/http: cannot rewind body after connection loss$",
  "^http2: server sent GOAWAY and closed the connection; .+$",
  "^http2: Transport received Server's graceful shutdown GOAWAY$",
  "^stream error: stream ID %d+; [%u_]+; received from peer$",
}

-- A queue-proxy dials its container, on a port that the gateway does not know. The activator dials a queue-proxy.
local function isDialledByKnative(address)
  local host, port = (address or ""):match("^([%x.:%[%]]+):(%d+)$")
  return host == "127.0.0.1" or port == "8012" or port == "8013" or port == "8112"
end

local function isFailedDial(report)
  return isDialledByKnative(
    report:match("^dial tcp (%S+): connect: [%l ]+$") or report:match("^timed out dialing (%S+) after [%d.]+s$"))
end

local function isDrop(report)
  for _, wrapper in ipairs(wrappers) do
    report = report:match(wrapper) or report
  end
  for _, drop in ipairs(dropsWithoutAddress) do
    if report:find(drop) then return true end
  end
  return isDialledByKnative(
    report:match("^read tcp %S+%->(%S+): [%l :]+$") or report:match("^write tcp %S+%->(%S+): [%l :]+$"))
end

-- Reading a body holds the response back, so a long or streamed one must be ruled out by its headers.
local function mayBeReport(headers)
  local foreign = false
  for name in pairs(headers) do
    foreign = foreign or not proxyHeaders[name]
  end
  return not foreign and headers:get(":status") == "502"
    and headers:get("content-type") == "text/plain; charset=utf-8" and headers:get("x-content-type-options") == "nosniff"
    and (tonumber(headers:get("content-length")) or math.huge) <= longestReport
end

function envoy_on_response(response)
  -- Only a route that retries these has a wait.
  local wait = response:metadata():get("$WAIT_HEADER")
  if not (wait and mayBeReport(response:headers())) then
    -- An application must not get its own answer retried.
    response:headers():remove("$FAILURE_HEADER")
    return
  end
  -- The answer to HEAD has no body.
  local body = response:body()
  local report = body and body:getBytes(0, body:length()):match("^([^\n]+)\n$")
  local failure = report and (isFailedDial(report) and "$FAILED_DIAL" or isDrop(report) and "$FAILED_LATER")
  if failure then
    response:headers():add("$FAILURE_HEADER", failure)
    response:headers():add("$WAIT_HEADER", wait)
  end
end
