-- Decodes the packets of uct_ud, as docs/protocol.md specifies them.
--
--   tshark -X lua_script:uctud.lua -r FILE                          a file from UCTUD_PCAP
--   tshark -X lua_script:uctud.lua -r FILE -d udp.port==7000,uctud  a file from tcpdump
--
-- For Wireshark itself, copy this file to ~/.local/lib/wireshark/plugins/.
local uctud = Proto("uctud", "uct_ud reliable active messages")

local HEADER_SIZE, HELLO_SIZE, TRANSFER_SIZE, RECORD_HEADER_SIZE = 16, 72, 16, 8
local SEGMENT_SIZE, MAX_PRIVATE_DATA, LISTENER_PACKET_SIZE = 8, 128, 80
local REPORT_SIZES = {12, 20, 24}  -- by protocol version
local MAX_SACK_WORDS = 16
local STAMPED, RESENT, SPRAYED, UNANSWERED = 0x80, 0x40, 0x80, 8
local ORIGIN_SIZE = 84
local MESSAGE, BUNDLE, OFFER, ANSWER, SEGMENT, ACK, CLOSE, RESET = 1, 2, 3, 4, 5, 8, 12, 13
local INTRO, QUERY, REFERRAL = 7, 15, 16
local PART, PART_OVERHEAD, SHORTEST_PART, MAX_EAGER = 17, 24, 128, 131072
local PING, PING_SIZE, FIRST_CARD, CARD_SIZE, MAX_CARDS = 18, 248, 56, 24, 6
local REJECTED = 10
local FRAGMENT, PROBE, FRAGMENT_OVERHEAD = 6, 14, 24

local types = {
    "MESSAGE", "BUNDLE", "OFFER", "ANSWER", "SEGMENT", "FRAGMENT", [14] = "PROBE",
    [8] = "ACK", [9] = "ACK_REQ", [10] = "CREQ", [11] = "CREP", [12] = "CLOSE", [13] = "RESET",
    [INTRO] = "INTRO", [QUERY] = "QUERY", [REFERRAL] = "REFERRAL", [PART] = "PART", [PING] = "PING",
}
local reasons = {
    [0] = "closed", "unknown connection", "restarted", "version mismatch", "refused",
    "no handler", "protocol error", "timed out", "out of memory", "abandoned data", "rejected",
    "drained",
}
local links = {"UDP", "InfiniBand", "RoCE v1", "RoCE v2", "EFA"}

local f = {
    type = ProtoField.uint8("uctud.type", "Type", base.DEC, types, 0x3f),
    resent = ProtoField.bool("uctud.resent", "Resent", 8, nil, RESENT),
    stamped = ProtoField.bool("uctud.stamped", "Stamped", 8, nil, STAMPED),
    handler = ProtoField.uint8("uctud.handler", "Handler"),
    version = ProtoField.uint8("uctud.version", "Version"),
    connection = ProtoField.uint64("uctud.connection", "Receiver's connection", base.HEX),
    psn = ProtoField.uint32("uctud.psn", "Sequence number"),
    ack = ProtoField.uint32("uctud.ack", "Next expected"),
    stamp = ProtoField.uint32("uctud.stamp", "Stamp (32 ns)"),
    data = ProtoField.bytes("uctud.data", "Data"),
    record_size = ProtoField.uint32("uctud.record.size", "Size"),
    repeats = ProtoField.uint16("uctud.record.repeats", "Repeats"),
    transfer = ProtoField.uint64("uctud.transfer.id", "Transfer"),
    transfer_size = ProtoField.uint64("uctud.transfer.size", "Transfer size"),
    declined = ProtoField.bool("uctud.transfer.declined", "Declined"),
    segment_offset = ProtoField.uint32("uctud.segment.offset", "Offset in the transfer (low half)"),
    sprayed = ProtoField.bool("uctud.segment.sprayed", "Sprayed", 8, nil, SPRAYED),
    token = ProtoField.uint64("uctud.token", "Token", base.HEX),
    whole_type = ProtoField.uint8("uctud.fragment.type", "Type of the packet", base.DEC, types),
    offset = ProtoField.uint16("uctud.fragment.offset", "Offset in its body"),
    total = ProtoField.uint16("uctud.fragment.total", "Size of its body"),
    part_offset = ProtoField.uint32("uctud.part.offset", "Offset in the message"),
    part_size = ProtoField.uint32("uctud.part.size", "Size of the message"),
    round = ProtoField.uint16("uctud.probe.round", "Probe round"),

    host = ProtoField.ipv6("uctud.hello.host", "Host"),
    port = ProtoField.uint32("uctud.hello.port", "Port or QP number"),
    qkey = ProtoField.uint32("uctud.hello.qkey", "Q_Key", base.HEX),
    lid = ProtoField.uint16("uctud.hello.lid", "LID"),
    pkey = ProtoField.uint16("uctud.hello.pkey", "P_Key", base.HEX),
    mtu = ProtoField.uint16("uctud.hello.mtu", "MTU"),
    link = ProtoField.uint8("uctud.hello.link", "Link", base.DEC, links),
    needs_grh = ProtoField.bool("uctud.hello.needs_grh", "Needs a GRH", 8, nil, 1),
    lmc = ProtoField.uint8("uctud.hello.lmc", "LMC", base.DEC, nil, 0x0e),
    incarnation = ProtoField.uint64("uctud.hello.incarnation", "Incarnation", base.HEX),
    sender = ProtoField.uint64("uctud.hello.connection", "Sender's connection", base.HEX),
    shared = ProtoField.bool("uctud.hello.shared", "May merge with a crossing request", 8, nil, 1),
    introduces = ProtoField.bool("uctud.hello.introduces", "An INTRO follows", 8, nil, 2),
    reason = ProtoField.uint8("uctud.hello.reason", "Reason", base.DEC, reasons),
    first_psn = ProtoField.uint32("uctud.hello.first_psn", "First sequence number"),
    features = ProtoField.uint32("uctud.hello.features", "Features", base.HEX),
    network = ProtoField.uint32("uctud.hello.network", "Network", base.HEX),
    target = ProtoField.uint64("uctud.hello.target_device", "Target's fingerprint", base.HEX),
    target_incarnation =
        ProtoField.uint64("uctud.hello.target_incarnation", "Target's incarnation", base.HEX),
    one_address =
        ProtoField.bool("uctud.referral.one_address", "Listens on one address", 8, nil, 1),

    left = ProtoField.bool("uctud.ping.left", "Has left this link", 8, nil, 1),
    moved = ProtoField.bool("uctud.ping.moved", "Has changed its links", 8, nil, 2),
    card_count = ProtoField.uint8("uctud.ping.cards", "Cards"),
    ping_echo = ProtoField.uint32("uctud.ping.echo", "Echoed stamp"),
    ping_sender = ProtoField.uint64("uctud.ping.sender", "Sender's incarnation", base.HEX),
    ping_target = ProtoField.uint64("uctud.ping.target", "Target's incarnation", base.HEX),
    echoed_token = ProtoField.uint64("uctud.ping.echoed_token", "Echoed token", base.HEX),
    ping_network = ProtoField.uint32("uctud.ping.network", "Network", base.HEX),
    cards_version = ProtoField.uint32("uctud.ping.cards_version", "Version of the cards"),
    card_host = ProtoField.ipv6("uctud.card.host", "Host"),
    card_port = ProtoField.uint32("uctud.card.port", "Port or QP number"),
    card_lid = ProtoField.uint16("uctud.card.lid", "LID"),
    card_flags = ProtoField.uint8("uctud.card.flags", "Flags", base.HEX),
    card_device = ProtoField.uint8("uctud.card.device", "Device", base.DEC, nil, 0xf0),
    card_tier = ProtoField.uint8("uctud.card.tier", "Tier", base.DEC, nil, 0x0f),

    echo = ProtoField.uint32("uctud.report.echo", "Echoed stamp"),
    echo_wait = ProtoField.uint32("uctud.report.echo_wait", "Echo waited (32 ns)"),
    credit = ProtoField.uint16("uctud.report.credit", "Credit"),
    has_echo = ProtoField.bool("uctud.report.has_echo", "Has an echo", 8, nil, 1),
    fresh_echo = ProtoField.bool("uctud.report.fresh_echo", "Fresh echo", 8, nil, 2),
    trial = ProtoField.bool("uctud.report.trial", "Trial", 8, nil, 16),
    unanswered = ProtoField.bool("uctud.report.unanswered", "Unanswered", 8, nil, UNANSWERED),
    sack_words = ProtoField.uint8("uctud.report.sack_words", "Bitmap words"),
    undelivered = ProtoField.uint32("uctud.report.undelivered", "Received, not delivered"),
    probe_size = ProtoField.uint16("uctud.report.probe_size", "Largest probe of the round"),
    ack_delay = ProtoField.uint32("uctud.report.ack_delay", "ACK delay (ns)"),
    lost = ProtoField.uint16("uctud.report.lost", "Lost on the way here"),
    wants_origin = ProtoField.bool("uctud.report.wants_origin", "Wants the origin", 8, nil, 64),
    pid = ProtoField.uint32("uctud.origin.pid", "Process id"),
    program = ProtoField.string("uctud.origin.program", "Program"),
    host_name = ProtoField.string("uctud.origin.host", "Host name"),
    sacked = ProtoField.uint32("uctud.report.sacked", "Arrived early"),
}
uctud.fields = f

local malformed = ProtoExpert.new("uctud.malformed", "Malformed packet",
                                  expert.group.MALFORMED, expert.severity.ERROR)
local other_version = ProtoExpert.new("uctud.other_version", "Another protocol version",
                                      expert.group.PROTOCOL, expert.severity.WARN)
uctud.experts = {malformed, other_version}

-- Rows of field, offset and size.
local identity_layout = {
    {f.port, 16, 4}, {f.qkey, 20, 4}, {f.lid, 24, 2}, {f.pkey, 26, 2}, {f.mtu, 28, 2},
    {f.link, 30, 1}, {f.needs_grh, 31, 1}, {f.incarnation, 32, 8},
}
local hello_layout = {
    {f.sender, 40, 6}, {f.shared, 46, 1}, {f.introduces, 46, 1}, {f.reason, 47, 1},
    {f.first_psn, 48, 4}, {f.target, 56, 8}, {f.target_incarnation, 64, 8},
}
local report_layout = {{f.echo, 0, 4}, {f.echo_wait, 4, 4}, {f.has_echo, 10, 1}, {f.fresh_echo, 10, 1}}
local report_layouts = {  -- the rest, by protocol version
    {},
    {{f.undelivered, 12, 4}, {f.probe_size, 16, 2}, {f.round, 18, 2}},
    {{f.unanswered, 10, 1}, {f.trial, 10, 1}, {f.wants_origin, 10, 1}, {f.lost, 11, 2},
     {f.ack_delay, 13, 3}, {f.probe_size, 16, 2}, {f.round, 18, 2}, {f.undelivered, 20, 4}},
}
local ping_layout = {
    {f.version, 1, 1}, {f.left, 2, 1}, {f.moved, 2, 1}, {f.card_count, 3, 1}, {f.stamp, 8, 4},
    {f.ping_echo, 12, 4}, {f.ping_sender, 16, 8}, {f.ping_target, 24, 8}, {f.token, 32, 8},
    {f.echoed_token, 40, 8}, {f.ping_network, 48, 4}, {f.cards_version, 52, 4},
}
local card_layout = {
    {f.card_port, 16, 4}, {f.card_lid, 20, 2}, {f.card_flags, 22, 1}, {f.card_device, 23, 1},
    {f.card_tier, 23, 1},
}

local function add_layout(tree, tvb, at, layout)
    for _, row in ipairs(layout) do
        tree:add_le(row[1], tvb(at + row[2], row[3]))
    end
end

local function add_identity(tree, tvb, at)
    tree:add(f.host, tvb(at, 16))
    add_layout(tree, tvb, at, identity_layout)
    if tvb(1, 1):uint() >= 3 then tree:add(f.lmc, tvb(at + 31, 1)) end
end

-- Each decoder returns words for the Info column, or nil if the packet is malformed.

local function decode_data(tree, tvb, at, size)
    if size > 0 then tree:add(f.data, tvb(at, size)) end
    return " len=" .. size
end

local function decode_bundle(tree, tvb)
    local at, count = HEADER_SIZE, 0
    repeat
        if at + RECORD_HEADER_SIZE > tvb:len() then return nil end
        local size = tvb(at, 4):le_uint()
        local repeats, stride = tvb(at + 6, 2):le_uint(), size + (-size) % 8
        local length = RECORD_HEADER_SIZE + (1 + repeats) * stride
        if at + length > tvb:len() or (size == 0 and repeats > 0) then return nil end
        local record = tree:add(tvb(at, length), "Record")
        add_layout(record, tvb, at, {{f.record_size, 0, 4}, {f.handler, 4, 1}, {f.repeats, 6, 2}})
        for i = 0, repeats do
            decode_data(record, tvb, at + RECORD_HEADER_SIZE + i * stride, size)
        end
        count, at = count + 1 + repeats, at + length
    until at == tvb:len()
    return " messages=" .. count
end

local function decode_transfer(tree, tvb, kind)
    local rest = tvb:len() - HEADER_SIZE - TRANSFER_SIZE
    if rest < 0 or (kind == ANSWER and rest > 0) then return nil end
    local id, size = tvb(HEADER_SIZE, 8), tvb(HEADER_SIZE + 8, 8)
    local summary = " transfer=" .. tostring(id:le_uint64())
    tree:add_le(f.transfer, id)
    if kind == ANSWER and size:le_uint64() == UInt64.max() then
        tree:add(f.declined, size, true)
        return summary .. " declined"
    end
    tree:add_le(f.transfer_size, size)
    decode_data(tree, tvb, HEADER_SIZE + TRANSFER_SIZE, rest)
    return summary .. " size=" .. tostring(size:le_uint64())
end

local function decode_segment(tree, tvb, size)
    local version, sprayed = tvb(1, 1):uint() % SPRAYED, tvb(1, 1):uint() >= SPRAYED
    if version < 2 then  -- protocol 1 names no transfer
        return size > 0 and decode_data(tree, tvb, HEADER_SIZE, size) or nil
    end
    if size < SEGMENT_SIZE then return nil end
    local id, rest = tvb(HEADER_SIZE, version == 2 and 8 or 4), size - SEGMENT_SIZE
    local summary = " transfer=" .. tostring(id:le_uint64())
    tree:add_le(f.transfer, id)
    if version >= 3 then
        add_layout(tree, tvb, 0, {{f.segment_offset, HEADER_SIZE + 4, 4}, {f.sprayed, 1, 1}})
        summary = summary .. " offset=" .. tvb(HEADER_SIZE + 4, 4):le_uint()
    end
    local data = decode_data(tree, tvb, HEADER_SIZE + SEGMENT_SIZE, rest)
    return summary .. (rest > 0 and data or " canceled") .. (sprayed and " sprayed" or "")
end

local function decode_fragment(tree, tvb)
    local size = tvb:len() - FRAGMENT_OVERHEAD
    if size <= 0 then return nil end
    add_layout(tree, tvb, HEADER_SIZE, {{f.whole_type, 0, 1}, {f.offset, 4, 2}, {f.total, 6, 2}})
    return " offset=" .. tvb(HEADER_SIZE + 4, 2):le_uint() ..
           decode_data(tree, tvb, FRAGMENT_OVERHEAD, size)
end

local function decode_part(tree, tvb)
    local length = tvb:len() - PART_OVERHEAD
    if length <= 0 then return nil end
    local offset, size = tvb(HEADER_SIZE, 4):le_uint(), tvb(HEADER_SIZE + 4, 4):le_uint()
    local left = size - offset - length
    if size > MAX_EAGER or left < 0 or (left > 0 and length < SHORTEST_PART) then return nil end
    add_layout(tree, tvb, HEADER_SIZE, {{f.part_offset, 0, 4}, {f.part_size, 4, 4}})
    return " offset=" .. offset .. " size=" .. size .. decode_data(tree, tvb, PART_OVERHEAD, length)
end

local function decode_sequenced(tree, tvb, kind, stamped)
    if kind == MESSAGE or kind == OFFER or kind == PART then tree:add(f.handler, tvb(1, 1)) end
    tree:add_le(f.psn, tvb(8, 4))
    tree:add_le(stamped and f.stamp or f.ack, tvb(12, 4))
    local size, body = tvb:len() - HEADER_SIZE, nil
    if kind == BUNDLE then
        body = decode_bundle(tree, tvb)
    elseif kind == PART then
        body = decode_part(tree, tvb)
    elseif kind == FRAGMENT then
        body = decode_fragment(tree, tvb)
    elseif kind == OFFER or kind == ANSWER then
        body = decode_transfer(tree, tvb, kind)
    elseif kind == SEGMENT then
        body = decode_segment(tree, tvb, size)
    elseif kind ~= INTRO or size <= MAX_PRIVATE_DATA then
        body = decode_data(tree, tvb, HEADER_SIZE, size)
    end
    local ack = stamped and " stamped" or " ack=" .. tvb(12, 4):le_uint()
    return body and " psn=" .. tvb(8, 4):le_uint() .. ack .. body
end

local function decode_report(tree, tvb, at, version, rejects)
    if at + REPORT_SIZES[version] > tvb:len() then return nil end
    local bitmap, credit = at + REPORT_SIZES[version], tvb(at + 8, 2):le_uint()
    local words_field = tvb(at + (version >= 3 and 9 or 11), 1)
    local words = words_field:bitfield(0, version >= 3 and 5 or 8)
    if version >= 3 then credit = credit % 2048 end
    local rest = tvb:len() - bitmap
    if version >= 3 and tvb(at + 10, 1):bitfield(2, 1) == 1 then
        if words > 0 or rest ~= ORIGIN_SIZE then return nil end
        local origin = tree:add(tvb(bitmap), "Origin")
        origin:add_le(f.pid, tvb(bitmap, 4))
        origin:add(f.program, tvb(bitmap + 4, 16))
        origin:add(f.host_name, tvb(bitmap + 20, 64))
    elseif rejects and words == 0 and rest <= MAX_PRIVATE_DATA then
        decode_data(tree, tvb, bitmap, rest)
    elseif words > MAX_SACK_WORDS or rest ~= 8 * words then
        return nil
    end
    local report = tree:add(tvb(at), "Report")
    add_layout(report, tvb, at, report_layout)
    report:add(f.credit, tvb(at + 8, 2), credit)
    report:add(f.sack_words, words_field, words)
    add_layout(report, tvb, at, report_layouts[version])
    local ack, count = tvb(12, 4):le_uint(), 0
    local undelivered = version >= 2 and tvb(at + (version >= 3 and 20 or 12), 4):le_uint() or 0
    local unanswered = version >= 3 and tvb(at + 10, 1):bitfield(4, 1) == 1
    for byte = 0, 8 * words - 1 do
        local range = tvb(bitmap + byte, 1)
        for place = 0, 7 do
            if range:bitfield(7 - place, 1) == 1 then
                report:add(f.sacked, range, (ack + undelivered + 8 * byte + place) % 0x100000000)
                count = count + 1
            end
        end
    end
    return " ack=" .. ack .. " credit=" .. credit ..
           (undelivered > 0 and " undelivered=" .. undelivered or "") ..
           (count > 0 and " sacked=" .. count or "") .. (unanswered and " unanswered" or "")
end

local function decode_control(tree, tvb, kind)
    if kind == PROBE then
        add_layout(tree, tvb, 0, {{f.version, 1, 1}, {f.round, 8, 2}})
        return " round=" .. tvb(8, 2):le_uint() .. " len=" .. tvb:len()
    end
    add_layout(tree, tvb, 0, {{f.version, 1, 1}, {f.stamp, 8, 4}, {f.ack, 12, 4}})
    local at, reason = HEADER_SIZE, ""
    if kind ~= ACK then
        if at + HELLO_SIZE > tvb:len() then return nil end
        local hello = tree:add(tvb(at, HELLO_SIZE), "Hello")
        add_identity(hello, tvb, at)
        add_layout(hello, tvb, at, hello_layout)
        hello:add_le(tvb(1, 1):uint() >= 3 and f.network or f.features, tvb(at + 52, 4))
        if kind == CLOSE or kind == RESET then
            reason = " (" .. (reasons[tvb(at + 47, 1):uint()] or reasons[0]) .. ")"
        end
        at = at + HELLO_SIZE
    end
    local version = tvb(1, 1):uint()
    if not REPORT_SIZES[version] then
        tree:add_proto_expert_info(other_version)
        return reason .. " version=" .. version
    end
    local rejects = kind == CLOSE and tvb(HEADER_SIZE + 47, 1):uint() == REJECTED
    local report = decode_report(tree, tvb, at, version, rejects)
    return report and reason .. report
end

local function decode_listener(tree, tvb, kind)
    if tvb:len() ~= LISTENER_PACKET_SIZE then return nil end
    add_layout(tree, tvb, 0, {{f.version, 1, 1}, {f.token, 8, 8}})
    if kind == REFERRAL then
        add_identity(tree:add(tvb(HEADER_SIZE), "Address"), tvb, HEADER_SIZE + 4)
        if tvb(1, 1):uint() >= 3 then tree:add(f.one_address, tvb(LISTENER_PACKET_SIZE - 1, 1)) end
    end
    return " token=" .. tvb(8, 8):le_uint64():tohex()
end

local function decode_ping(tree, tvb)
    local count = tvb(3, 1):uint()
    if tvb:len() ~= PING_SIZE or tvb(1, 1):uint() < 3 or count > MAX_CARDS then return nil end
    add_layout(tree, tvb, 0, ping_layout)
    for place = 0, count + 1 do
        local at = FIRST_CARD + place * CARD_SIZE
        local card = tree:add(tvb(at, CARD_SIZE), ({"To", "From"})[place + 1] or "Card")
        card:add(f.card_host, tvb(at, 16))
        add_layout(card, tvb, at, card_layout)
    end
    local function word(is_set, text) return is_set and " " .. text or "" end
    return word(tvb(32, 8):le_uint64() ~= UInt64(0), "asks") ..
           word(tvb(40, 8):le_uint64() ~= UInt64(0), "answers") ..
           word(tvb(2, 1):bitfield(7, 1) == 1, "left") ..
           word(tvb(2, 1):bitfield(6, 1) == 1, "moved") .. " cards=" .. count
end

-- The RECEIPT of protocol 2 has the type of a PART, but no body.
local function is_receipt(tvb)
    return tvb:len() == HEADER_SIZE and tvb(0, 1):uint() == PART and tvb(1, 1):uint() == 2
end

local function decode_receipt(tree, tvb)
    tree:add(f.type, tvb(0, 1)):set_text("Type: RECEIPT (17)")
    add_layout(tree, tvb, 0, {{f.version, 1, 1}, {f.connection, 2, 6}, {f.ack, 12, 4}})
    return "RECEIPT ack=" .. tvb(12, 4):le_uint()
end

local decoders = {[QUERY] = decode_listener, [REFERRAL] = decode_listener, [PING] = decode_ping}

local function decode(tree, tvb)
    if tvb:len() < HEADER_SIZE then return nil end
    if is_receipt(tvb) then return decode_receipt(tree, tvb) end
    add_layout(tree, tvb, 0, {{f.type, 0, 1}, {f.stamped, 0, 1}, {f.resent, 0, 1}})
    local first = tvb(0, 1):uint()
    if first ~= PING then tree:add_le(f.connection, tvb(2, 6)) end
    local kind, stamped = first % RESENT, first >= STAMPED
    local sequenced = kind < ACK or kind == PART
    if not types[kind] or (first >= RESENT and not sequenced) then return nil end
    local decoder = decoders[kind] or sequenced and decode_sequenced or decode_control
    local summary = decoder(tree, tvb, kind, stamped)
    return summary and types[kind] .. summary .. (first % STAMPED >= RESENT and " resent" or "")
end

function uctud.dissector(tvb, pinfo, root)
    local tree = root:add(uctud, tvb())
    local summary = decode(tree, tvb)
    if not summary then tree:add_proto_expert_info(malformed) end
    pinfo.cols.protocol = "UCTUD"
    pinfo.cols.info = summary or "Malformed"
    return tvb:len()
end

DissectorTable.get("udp.port"):add_for_decode_as(uctud)
