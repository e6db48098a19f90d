// Two datapaths on two shmverbs adapters of one kind.
#pragma once

#include "bare_node.h"
#include "shmverbs_fixture.h"

namespace uct_ud::verbs_test {

struct Pair {
    /// `adjust` changes the configuration of both.
    Pair(shmverbs::Rig& rig, const Profile& profile = {}, void (*adjust)(Config&) = nullptr)
        : a_adapter{rig.add(profile)},
          b_adapter{rig.add(profile)},
          a{adjusted(a_adapter, adjust)},
          b{adjusted(b_adapter, adjust)} {}

    static Config adjusted(const Adapter& adapter, void (*adjust)(Config&)) {
        Config config = config_for(adapter);
        if (adjust != nullptr) adjust(config);
        return config;
    }

    /// After its GID has moved, `a` loses what it sends until a thread has made a new handle.
    void await_handle() {
        EXPECT_TRUE(eventually([&] {
            a.send(to_b, "probe", Post::kSignaled);
            a.finished();
            return !b.receive().empty();
        }));
    }

    /// Requires that nothing else is on its way.
    void expect_traffic_both_ways() {
        a.send(to_b, "ping", Post::kSignaled);
        b.send(to_a, "pong", Post::kSignaled);
        EXPECT_EQ(b.receive(), Texts{"ping"});
        EXPECT_EQ(a.receive(), Texts{"pong"});
    }

    Adapter& a_adapter;
    Adapter& b_adapter;
    BareNode a;
    BareNode b;
    Destination to_b = a.to(b);
    Destination to_a = b.to(a);
};

}  // namespace uct_ud::verbs_test
