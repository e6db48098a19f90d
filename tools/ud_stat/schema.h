// The keys of the JSON, for reading and for writing it. Keys may be added, but never changed.
#pragma once

#include "survey.h"

namespace ud_stat {

/// Each calls `visit(key, field)` for the texts and numbers of its object.
template <class Object, class Visit>
void visit_process(Object& process, Visit&& visit) {
    visit("host", process.host);
    visit("pid", process.pid);
    visit("program", process.program);
    visit("address", process.address);
    visit("card", process.card);
}

template <class Object, class Visit>
void visit_interface(Object& own, Visit&& visit) {
    visit_process(own, visit);
    visit("device", own.device);
    visit("state", own.state);
    visit("time", own.time);
    visit("unlisted_peers", own.unlisted_peers);
}

template <class Object, class Visit>
void visit_peer(Object& peer, Visit&& visit) {
    visit("endpoint", peer.endpoint);
    visit_process(peer, visit);
    visit("state", peer.state);
    visit("error", peer.error);
    visit("waits_for", peer.waits_for);
    visit("unanswered_ns", peer.unanswered_ns);
}

template <class Object, class Visit>
void visit_link(Object& link, Visit&& visit) {
    visit("from", link.from);
    visit("to", link.to);
    visit("state", link.state);
    visit("paths", link.paths);
    visit("resends", link.resends);
}

}  // namespace ud_stat
