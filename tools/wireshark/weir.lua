-- A Wireshark dissector for Weir's packets, of wire versions 1 and 2. The tables follow the layouts
-- in docs/protocol.md field by field, so a new field is one new row.

local MAGIC = 0x57
local EVERY_RANK = 0xffff
local DEFAULT_PORTS = "4800-4863"

local function counted_from_zero(names)
  local values = {}
  for index, name in ipairs(names) do values[index - 1] = name end
  return values
end

local COLLECTIVES = counted_from_zero {
  "allreduce", "broadcast", "reduce", "allgather", "reduce_scatter", "barrier" }
local DTYPES = counted_from_zero { "f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64" }
local OPS = counted_from_zero { "sum", "avg", "min", "max", "prod" }
local CAUSES = counted_from_zero {
  "none", "refused", "mismatch", "timeout", "peer", "switch", "aborted" }
for kind, name in ipairs { "sync", "round", "partial allreduce" } do COLLECTIVES[16 + kind] = name end

local function bits(names)
  local all = {}
  for index, name in ipairs(names) do all[index] = { name, (name:gsub("_", " ")), 2 ^ (index - 1) } end
  return all
end

-- A row is { filter name, label, bytes }, and is a little-endian number unless `as` says otherwise.
-- Rows marked `brief` go into the Info column. A row with `rows` is a group of fields.
local function reserved(bytes) return { "reserved", "Reserved", bytes, as = "bytes" } end
local NONCE = { "nonce", "Nonce", 8, hex = true }
local CHALLENGE = { "roll", "Challenge", 8, hex = true }
local KEY = { "key", "Job key", 8, hex = true }
local TREE = { "tree", "Tree", 2, brief = true }
local CHILD = { "child", "Child", 2, brief = true }
local LANES = { "lanes", "Lanes", 2, brief = true }
local CHUNK_BYTES = { "chunk_bytes", "Chunk bytes", 2 }
local PLAN = { "plan", "Plan version", 4 }
local PROGRESS = { "standing", "Progress", rows = {
  { "slowest_rank", "Slowest rank", 2, is_rank = true },
  { "quietest_rank", "Quietest rank", 2, is_rank = true },
  { "calls_started", "Calls started", 4, brief = true },
  { "calls_finished", "Calls finished", 4, brief = true },
  { "silent_ms", "Silence, milliseconds", 4 },
} }
local function lateness(name, label)
  return { name, label, rows = {
    { name .. ".us", "Microseconds", 4 },
    { name .. ".rank", "Rank", 2, is_rank = true },
    { name .. ".cause", "Cause", 1, names = counted_from_zero { "none", "compute", "path" } },
    reserved(1),
  } }
end
local LATEST = lateness("latest", "Latest rank")
local PAGE = {
  { "page", "Page", 2, brief = true }, { "pages", "Pages", 2 }, NONCE, PLAN,
  { "plan_bytes", "Plan", 300, as = "bytes" } }

local FEATURES = { "features", "Features", 4, hex = true, bits = bits { "quorums", "acks", "rank_trees" } }
local LANE = { "lane", "Lane", 1, brief = true }
local SEQUENCE = { "sequence", "Sequence", 4, brief = true }
local FIRST_MEMBER = { "first_member", "First member", 2 }
local CONTRIBUTORS = { "contributors", "Contributors", 2 }
local COMPLETIONS = { "completions", "Completions", 4 }
local RELEASED = { "released", "Released before", 4 }
local NUMBER = { "call.number", "Call number", 4 }
local CHUNK = { "call.chunk", "Chunk", 4, brief = true }
local CALL_CHUNK_BYTES = { "call.chunk_bytes", "Chunk bytes", 2 }
local ROOT = { "call.root", "Root", 2 }
local CALL_TYPES = { "call", "Call", rows = {
  { "call.collective", "Collective", 1, names = COLLECTIVES, brief = true },
  { "call.dtype", "Element type", 1, names = DTYPES, brief = true },
  { "call.op", "Operation", 1, names = OPS, brief = true, mask = 0x0f,
    high = { "call.encoding", "Encoding", 1, names = { [0] = "none", "bf16", "int8" }, mask = 0xf0 } },
} }
local TELEMETRY = { "telemetry", "Telemetry", rows = {
  { "telemetry.node", "Node", 2 },
  { "telemetry.port", "Port", 1 },
  { "telemetry.utilisation", "Utilisation, of 255", 1 },
  { "telemetry.queue_bytes", "Queue bytes", 4 },
  { "telemetry.latency_us", "Latency, microseconds", 2 },
  { "telemetry.marked", "Marked, of 255", 1 },
  { "telemetry.stalls", "Time stalled, of 255", 1 },
} }
local function common(last)
  return { "header", "Header", rows = {
    TREE, CHILD, KEY, LANE, { "epoch", "Epoch", 3, hex = true }, SEQUENCE,
    { "flags", "Flags", 2, hex = true, bits = bits { "congested", "retransmitted", "last_arrival",
      "ack_requested", "replayed", "header_only", "grace_expired", "caches_results",
      "use_cached_result", "repaired", "zeros" } },
    last,
  } }
end
local COMMON = common(FIRST_MEMBER)
local function chunk_header(start, ranks, first, second)
  return { start, ranks, ROOT, CALL_TYPES, { "left_out", "Chunks left out", 1 }, NUMBER,
    { "call.count", "Count", 6 }, CALL_CHUNK_BYTES, CHUNK, first, second, TELEMETRY }
end
local RECEIVED = { "received", "Received before", 4 }
local UP = chunk_header(COMMON, { "member_count", "Member count", 2 }, RECEIVED,
  { "idle_us", "Idle, microseconds", 4 })
local DOWN = chunk_header(COMMON, CONTRIBUTORS, COMPLETIONS, RELEASED)
local RESULT = chunk_header(common({ "lane_window", "Window", 2 }), CONTRIBUTORS, COMPLETIONS,
  RELEASED)
local function signal(progress)
  return { "signal", "Signal", rows = {
    COMPLETIONS, progress, { "ack_from", "Acknowledges from", 4 },
    { "announce_epoch", "Announce the epoch", 1 }, { "parent_unreachable", "Parent unreachable", 1 },
    { "bypassed", "Bypassed", 1 }, reserved(21), CHALLENGE,
  } }
end
local SIGNAL = signal(RELEASED)
local SIGNAL_UP = signal(RECEIVED)
local POLL = { "poll", "Poll", rows = {
  { "sent_at", "Sent at", 8 },
  { "chunks", "Lacks the result of", 128, as = "chunks", brief = true },
} }
local NACK = { "nack", "NACK", rows = {
  { "query_sent_at", "Poll sent at", 8 },
  { "waiting_for", "Waiting for", 2, is_rank = true, brief = true },
  { "waiting_count", "Ranks awaited", 2 },
  { "closed_count", "Results in flight", 4 },
  { "missing", "Send again", 128, as = "chunks", brief = true },
} }
local FIRST_SEQUENCE = { "first_sequence", "First sequence", 4 }
local LEASE = { "lease_ms", "Lease, milliseconds", 4 }
local WINDOW = { "window", "Window", 4, brief = true }
local MEMBER = { "member", "Member", 2 }
local MAX_IN_FLIGHT = { "max_in_flight", "Most in flight", 4 }
local REPRODUCIBLE = { "reproducible", "Reproducible", 1 }

local PAYLOAD = { "payload", "Payload" }
local PADDING = { "padding", "Padding" }
local EXTRA = { "extra", "Unknown bytes" }
local ECHO = { { "mtu", "MTU", 2, brief = true }, LANES, NONCE }
local CONNECTION = { "connect", "Connection", rows = {
  { "connect.lane", "Lane", 2, brief = true },
  { "connect.path_mtu", "Path MTU", 2 },
  NONCE,
  { "connect.attempt", "Attempt", 4 },
  { "connect.queue_pair", "Queue pair", 4, hex = true, brief = true },
  { "connect.first_psn", "First PSN", 4 },
} }

-- What follows the preamble, by type. `rest` names whatever follows the rows.
local MESSAGES = {
  [1] = { "Contribution", rows = UP, rest = PAYLOAD },
  [2] = { "Result", rows = RESULT, rest = PAYLOAD },
  [3] = { "Poll", rows = { COMMON, SIGNAL_UP, POLL } },
  [4] = { "NACK", rows = { COMMON, SIGNAL, NACK } },
  [5] = { "ACK", rows = { COMMON, SIGNAL } },
  [6] = { "NewEpoch", rows = { COMMON, SIGNAL } },
  [7] = { "DirectRequest", rows = UP, rest = PAYLOAD },
  [8] = { "DirectResult", rows = DOWN, rest = PAYLOAD },
  [9] = { "RoundNotice", rows = DOWN, rest = PAYLOAD },
  [10] = { "Probe", rows = { COMMON, SIGNAL_UP } },
  [11] = { "Wait", rows = { COMMON, SIGNAL, NACK } },
  [12] = { "Challenge", rows = { COMMON, SIGNAL } },
  [13] = { "Response", rows = { COMMON, SIGNAL_UP } },
  [16] = { "WrongVersion", in_every_version = true, rows = {
    { "quoted", "Quoted", 12, as = "bytes" },
  } },
  [17] = { "Join", rows = {
    { "world", "World", 2, brief = true },
    { "rank", "Rank", 2, brief = true },
    NONCE, CHALLENGE, { "run", "Run", 8, hex = true }, CHUNK_BYTES, REPRODUCIBLE,
    { "trees", "Trees", 1 },
    { "job", "Job", 128, as = "text", brief = true },
    { "tree_index", "Tree index", 1 },
    { "newest_version", "Newest version", 1 }, { "aggregator_port", "Aggregator's port", 2 },
    FEATURES, LEASE, { "plan", "Plan", 4 }, reserved(92),
    { "quorum", "Quorum", rows = {
      { "quorum.ranks", "Ranks", 2 },
      { "quorum.max_lag", "Most calls missed", 2 },
      { "quorum.grace_us", "Grace, microseconds", 4 },
      { "quorum.is_dynamic", "Is dynamic", 4 },
      { "quorum.tag", "Tag", 4 },
    } },
    { "signature", "Signature", 32, as = "bytes" },
  } },
  [18] = { "Pending", rows = {
    { "absent_count", "Ranks absent", 2, brief = true },
    { "seat_is_taken", "Rank is taken", 2 },
    NONCE, CHALLENGE,
    { "absent", "Absent rank", 16, as = "ranks", count = "absent_count" },
  } },
  [19] = { "Admit", rows = {
    TREE, CHILD, NONCE, KEY, FIRST_SEQUENCE, WINDOW, FEATURES, CHUNK_BYTES, LANES, LEASE,
    MAX_IN_FLIGHT, MEMBER, REPRODUCIBLE, { "uses_acks", "Uses ACKs", 1 },
    { "is_from_controller", "Is from a controller", 1 }, reserved(11),
  } },
  [20] = { "Heartbeat", rows = {
    { "is_lingering", "Wants a fresh status", 2 },
    { "leaving", "Leaving", 2, brief = true },
    NONCE, PROGRESS, PLAN,
    { "lost_trees", "Lost trees", 4 },
    TREE, { "attempt", "Epoch: attempt", 2 }, { "recovery_tree", "Epoch: recovery tree", 1 },
    reserved(3), CHALLENGE, reserved(256), LATEST,
  } },
  [21] = { "Status", rows = {
    { "is_ready", "Is ready", 2 },
    { "may_leave", "May leave", 2, brief = true },
    NONCE, PROGRESS, PLAN, CHUNK_BYTES, reserved(2), lateness("own", "Lateness"), LATEST,
  } },
  [22] = { "Abort", rows = {
    { "cause", "Cause", 1, names = CAUSES, brief = true },
    { "is_of_tree", "Only of this tree", 1 },
    { "is_farewell", "A rank has left", 1 },
    reserved(1), NONCE,
    { "reason", "Reason", 304, as = "text", brief = true },
  } },
  [23] = { "Echo", rows = ECHO, rest = PADDING },
  [24] = { "EchoReply", rows = ECHO, rest = PADDING },
  [25] = { "PlanRequest", rows = PAGE },
  [26] = { "PlanPage", rows = PAGE },
  [27] = { "Ping", rows = { TREE, CHILD, KEY } },
  [40] = { "Connect", rows = {
    CONNECTION,
    { "connect.address", "IPv4 address", 4, hex = true },
    { "connect.ring_address", "Ring address", 8, hex = true },
    { "connect.ring_key", "Ring key", 4, hex = true },
    { "connect.slot_bytes", "Slot bytes", 4 },
    { "connect.slots", "Slots", 4 },
    { "connect.service", "Service", 1, names = { [0] = "RC", [0x20] = "UC" }, brief = true },
    { "connect.traffic_class", "Traffic class", 1 },
    reserved(2),
  } },
  [41] = { "Connected", rows = {
    CONNECTION,
    { "connect.key", "Lane's key", 4, hex = true },
    { "connect.answer", "Answer", 1, brief = true, names = counted_from_zero {
      "yes", "port has no RoCE", "no queue pair left", "bad terms" } },
    reserved(7),
  } },
}

-- Version 1 differs in its data plane and its Admit.
local OLD_HEADER = { "header", "Header", rows = {
  TREE, CHILD, KEY, LANE, { "epoch", "Epoch", 3, hex = true }, SEQUENCE,
  { "progress", "Progress", 4 }, { "held_by_all", "Held by all", 4 }, FIRST_MEMBER, CONTRIBUTORS,
  TELEMETRY, { "call.count", "Count", 8 }, NUMBER, CHUNK, CALL_CHUNK_BYTES, ROOT, CALL_TYPES,
  { "call.flags", "Kind of call", 1, hex = true, bits = bits { "ballot", "roll_call", "roster" } },
} }
local OLD_MESSAGES = {
  [1] = { "Contribution", rows = { OLD_HEADER }, rest = PAYLOAD },
  [2] = { "Result", rows = { OLD_HEADER }, rest = PAYLOAD },
  [3] = { "Query", rows = { OLD_HEADER, POLL } },
  [4] = { "Report", rows = { OLD_HEADER, NACK } },
  [5] = { "Receipt", rows = { OLD_HEADER } },
  [19] = { "Admit", rows = {
    TREE, CHILD, NONCE, KEY, FIRST_SEQUENCE, LEASE, WINDOW, CHUNK_BYTES, LANES, MEMBER,
    { "uses_receipts", "Uses ACKs", 2 }, MAX_IN_FLIGHT,
  } },
}
for number, message in pairs(MESSAGES) do
  if number >= 16 then OLD_MESSAGES[number] = OLD_MESSAGES[number] or message end
end

local function version_of(messages, last_byte)
  local types = {}
  for number, message in pairs(messages) do types[number] = message[1] end
  return { messages = messages, preamble = { { "magic", "Magic", 1, hex = true },
    { "version", "Version", 1 }, { "type", "Type", 1, names = types }, last_byte } }
end
local VERSIONS = {
  version_of(OLD_MESSAGES, { "flags", "Flags", 1, hex = true, bits = bits { "counted", "congested",
    "resent", "closed_it", "final", "moot", "wants_receipt", "direct" } }),
  version_of(MESSAGES, { "extension_words", "Extension words", 1 }),
}
local PREAMBLE_BYTES = 4

local weir = Proto("weir", "Weir in-network aggregation")
local fields = {}

local function declare_field(row)
  local name, label = "weir." .. row[1], row[2]
  if row.rows then return ProtoField.none(name, label) end
  if row.as == "bytes" or not row[3] then return ProtoField.bytes(name, label) end
  if row.as == "text" then return ProtoField.string(name, label) end
  local bytes = ({ chunks = 4, ranks = 2 })[row.as or ""] or (row[3] == 6 and 8 or row[3])
  return ProtoField["uint" .. 8 * bytes](name, label, row.hex and base.HEX or base.DEC, row.names,
    row.mask)
end

-- Returns the rows' length, and notes that of each group.
local function declare(rows)
  local total = 0
  for _, row in ipairs(rows) do
    if row.rows then row[3] = declare(row.rows) end
    if not row.field then
      row.field = declare_field(row)
      fields[#fields + 1] = row.field
      if row.high then declare { row.high } end
      for _, bit in ipairs(row.bits or {}) do
        local name = "weir." .. row[1] .. "." .. bit[1]
        bit.field = ProtoField.bool(name, bit[2], 8 * row[3], nil, bit[3])
        fields[#fields + 1] = bit.field
      end
    end
    total = total + (row[3] or 0)
  end
  return total
end

declare { PAYLOAD, PADDING, EXTRA }
for _, version in ipairs(VERSIONS) do
  declare(version.preamble)
  for _, message in pairs(version.messages) do
    message.bytes = PREAMBLE_BYTES + declare(message.rows)
  end
end
weir.fields = fields

local problems = {
  short = ProtoExpert.new("weir.short", "Shorter than its type requires",
    expert.group.MALFORMED, expert.severity.ERROR),
  unknown = ProtoExpert.new("weir.unknown", "A version or type that this dissector does not know",
    expert.group.UNDECODED, expert.severity.WARN),
}
weir.experts = problems

-- Each adds a row to the tree, and returns its value for the Info column, if it has one.
local show = {}

function show.number(tree, row, range, seen)
  local item = tree:add_le(row.field, range)
  if row[3] > 4 then return nil end
  local value = range:le_uint()
  if row.high then
    tree:add_le(row.high.field, range)
    value = value % (row.mask + 1)
  end
  seen[row[1]] = value
  for _, bit in ipairs(row.bits or {}) do item:add_le(bit.field, range) end
  if row.is_rank and value == EVERY_RANK then
    item:append_text(" (nobody)")
    return nil
  end
  return row.names and row.names[value] or value
end

function show.bytes(tree, row, range) tree:add(row.field, range) end

function show.text(tree, row, range)
  local text = range:string(ENC_UTF_8):match("^[^\0]*")
  tree:add(row.field, range, text)
  return '"' .. text .. '"'
end

function show.ranks(tree, row, range, seen)
  for offset = 0, math.min(2 * seen[row.count], row[3]) - 2, 2 do
    tree:add_le(row.field, range:range(offset, 2))
  end
end

-- A bit for each chunk, counted from the header's sequence number.
function show.chunks(tree, row, range, seen)
  local count = 0
  for offset = 0, row[3] - 1 do
    local byte = range:range(offset, 1)
    local bits, distance = byte:uint(), 8 * offset
    while bits > 0 do
      if bits % 2 == 1 then
        tree:add(row.field, byte, (seen.sequence + distance) % 0x100000000)
        count = count + 1
      end
      bits, distance = math.floor(bits / 2), distance + 1
    end
  end
  return count
end

-- Stops where the capture does.
local function dissect(rows, buffer, offset, tree, seen, info)
  for _, row in ipairs(rows) do
    local captured = math.min(row[3], buffer:len() - offset)
    if captured <= 0 or (captured < row[3] and not row.rows) then return end
    local range = buffer(offset, captured)
    if row.rows then
      dissect(row.rows, buffer, offset, tree:add(row.field, range), seen, info)
    else
      local value = show[row.as or "number"](tree, row, range, seen)
      if row.brief and value then
        info[#info + 1] = row.names and value or row[1]:match("[^.]*$") .. "=" .. value
      end
    end
    offset = offset + row[3]
  end
end

local function has_magic(buffer)
  return buffer:len() >= PREAMBLE_BYTES and buffer(0, 1):uint() == MAGIC
end

local function message_in(buffer)
  local version = VERSIONS[buffer(1, 1):uint()]
  local message = (version and version.messages or MESSAGES)[buffer(2, 1):uint()]
  if message and (version or message.in_every_version) then return message end
end

function weir.dissector(buffer, pinfo, root)
  if not has_magic(buffer) then return 0 end
  local message = message_in(buffer)
  local tree = root:add(weir, buffer())
  local seen, info = {}, { message and message[1] or "Unknown" }
  dissect((VERSIONS[buffer(1, 1):uint()] or VERSIONS[2]).preamble, buffer, 0, tree, seen, info)
  if message then
    dissect(message.rows, buffer, PREAMBLE_BYTES, tree, seen, info)
    local rest = message.rest or EXTRA
    if buffer:len() > message.bytes then show.bytes(tree, rest, buffer(message.bytes)) end
    if buffer:reported_len() < message.bytes then
      tree:add_proto_expert_info(problems.short)
    elseif message.rest then
      info[#info + 1] = rest[1] .. "=" .. buffer:reported_len() - message.bytes
    end
  else
    tree:add_proto_expert_info(problems.unknown)
  end
  tree:append_text(", " .. info[1])
  pinfo.cols.protocol = "Weir"
  pinfo.cols.info = table.concat(info, " ")
  return buffer:len()
end

-- A switch may use any port, so packets are also known by their preamble and length.
weir:register_heuristic("udp", function(buffer, pinfo, root)
  local message = has_magic(buffer) and message_in(buffer)
  if not message then return false end
  local spare = buffer:reported_len() - message.bytes
  if spare < 0 or (spare > 0 and not message.rest) then return false end
  return weir.dissector:call(buffer, pinfo, root) > 0
end)

-- In an RDMA write, a datagram from a lane follows a prefix.
local RING_PREFIX_BYTES = 8
local over_roce = Proto("weir_roce", "Weir over RoCE")
over_roce:register_heuristic("infiniband.payload", function(buffer, pinfo, root)
  local from_lane = pinfo.src_port < 0xc000 and buffer:len() > RING_PREFIX_BYTES
  local datagram = from_lane and buffer(RING_PREFIX_BYTES):tvb() or buffer
  local message = has_magic(datagram) and message_in(datagram)
  if not message or datagram:reported_len() < message.bytes then return false end
  return weir.dissector:call(datagram, pinfo, root) > 0
end)

DissectorTable.get("udp.port"):add(DEFAULT_PORTS, weir)
