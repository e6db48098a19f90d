// Discovery, and opening, binding and closing objects.
#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

#include <cstring>

#include "node.h"

namespace fabric_test {
namespace {

TEST(Discovery, OffersOneReliableEndpointWithNoDemands) {
    const Info info = get_info(nullptr);
    ASSERT_TRUE(info);
    EXPECT_EQ(info->next, nullptr);
    EXPECT_STREQ(info->fabric_attr->prov_name, "uctud");
    EXPECT_STREQ(info->fabric_attr->name, std::getenv("UCTUD_DATAPATH"));
    EXPECT_STREQ(info->domain_attr->name, std::getenv("UCTUD_DEVICE"));
    EXPECT_EQ(info->ep_attr->type, FI_EP_RDM);
    EXPECT_EQ(info->caps, FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_DIRECTED_RECV |
                              FI_MULTI_RECV | FI_SOURCE | FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE |
                              FI_REMOTE_READ | FI_REMOTE_WRITE | FI_RMA_EVENT | FI_LOCAL_COMM |
                              FI_REMOTE_COMM);
    EXPECT_EQ(info->src_addrlen, sizeof(Name));
    EXPECT_EQ(info->mode, 0U);
    EXPECT_EQ(info->domain_attr->mr_mode, 0);
    EXPECT_EQ(info->domain_attr->threading, FI_THREAD_SAFE);
    EXPECT_TRUE(get_info(info)) << "its own answer is a valid question";
}

TEST(Discovery, FollowsTheCallersChoices) {
    const Info hints = make_hints();
    hints->caps = FI_TAGGED | FI_SEND;
    hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    hints->ep_attr->mem_tag_format = 0x00ff'f000'ffff'ffff;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->av_type = FI_AV_MAP;
    hints->dest_addr = strdup("name");
    hints->dest_addrlen = 5;
    const Info info = get_info(hints);
    ASSERT_TRUE(info);
    EXPECT_EQ(info->caps, FI_TAGGED | FI_SEND | FI_LOCAL_COMM | FI_REMOTE_COMM);
    EXPECT_EQ(info->tx_attr->op_flags, hints->tx_attr->op_flags);
    EXPECT_EQ(info->ep_attr->mem_tag_format, hints->ep_attr->mem_tag_format);
    EXPECT_EQ(info->domain_attr->threading, FI_THREAD_DOMAIN);
    EXPECT_EQ(info->domain_attr->av_type, FI_AV_MAP);
    EXPECT_STREQ(static_cast<char*>(info->dest_addr), "name");
}

TEST(Discovery, RefusesWhatIsNotImplemented) {
    using Edit = void (*)(fi_info&);
    int position = 0;
    for (const Edit edit : std::initializer_list<Edit>{
             [](fi_info& h) { h.caps |= FI_FENCE; },
             [](fi_info& h) { h.caps |= FI_TRIGGER; },
             [](fi_info& h) { h.caps |= FI_SOURCE_ERR; },
             [](fi_info& h) { h.src_addr = strdup("here"), h.src_addrlen = 5; },
             [](fi_info& h) { h.caps |= FI_HMEM; },
             [](fi_info& h) { h.addr_format = FI_SOCKADDR_IB; },
             [](fi_info& h) { h.addr_format = FI_SOCKADDR_IN, h.caps |= FI_SOURCE; },
             [](fi_info& h) { h.ep_attr->type = FI_EP_MSG; },
             [](fi_info& h) { h.ep_attr->type = FI_EP_DGRAM; },
             [](fi_info& h) { h.ep_attr->tx_ctx_cnt = 2; },
             [](fi_info& h) { h.tx_attr->op_flags = FI_COMMIT_COMPLETE; },
             [](fi_info& h) { h.tx_attr->comp_order = FI_ORDER_SAS; },
             [](fi_info& h) { h.tx_attr->inject_size = 961; },
             [](fi_info& h) { h.rx_attr->iov_limit = 5; },
             [](fi_info& h) { h.tx_attr->rma_iov_limit = 2; },
             [](fi_info& h) { h.domain_attr->cq_data_size = 9; },
             [](fi_info& h) { h.ep_attr->max_order_war_size = 4097; },
             [](fi_info& h) { h.domain_attr->name = strdup("no-such-device"); },
             [](fi_info& h) { h.fabric_attr->name = strdup("no-such-fabric"); },
         }) {
        const Info hints = make_hints();
        edit(*hints);
        EXPECT_FALSE(get_info(hints)) << position;
        ++position;
    }
}

TEST(Discovery, AnswersOnlyAJobThatAsksForIt) {
    ASSERT_TRUE(get_info(nullptr)) << "libfabric has now loaded the provider and read its filter";
    const std::string directory = std::getenv("FI_PROVIDER_PATH");
    const auto answers = [](const char* providers, const std::string& path, const Info& hints) {
        const Setting filter{"FI_PROVIDER", providers};
        const Setting search{"FI_PROVIDER_PATH", path.empty() ? nullptr : path.c_str()};
        return get_info(hints) != nullptr;
    };
    EXPECT_FALSE(answers(nullptr, "", nullptr));
    EXPECT_FALSE(answers("^tcp", "", nullptr));
    EXPECT_FALSE(answers("uctudp", "/usr/lib", nullptr));
    EXPECT_TRUE(answers("tcp,UCTUD", "", nullptr));
    EXPECT_TRUE(answers(nullptr, "/usr/lib:" + directory + "/.", nullptr));
    EXPECT_TRUE(answers(nullptr, "", make_hints()));
}

TEST(Discovery, SpansTheCardsOrTakesTheOneInTheHints) {
    const Setting datapath{"UCTUD_DATAPATH", "udp"};
    const Setting device{"UCTUD_DEVICE", nullptr};
    const Info hints = make_hints();
    const Info picked = get_info(hints);
    ASSERT_TRUE(picked);
    EXPECT_STREQ(picked->domain_attr->name, "any");
    EXPECT_TRUE(get_info(picked));
    for (const char* name : {"127.0.0.1", "lo", "lo,127.0.0.1"}) {
        std::free(std::exchange(hints->domain_attr->name, strdup(name)));
        const Info named = get_info(hints);
        ASSERT_TRUE(named) << name;
        EXPECT_STREQ(named->domain_attr->name, name);
    }
}

TEST(Discovery, NamesTheDatapathThatADeviceImplies) {
    const std::string expected = std::getenv("UCTUD_DATAPATH");
    const Setting datapath{"UCTUD_DATAPATH", nullptr};
    const Info info = get_info(make_hints());
    ASSERT_TRUE(info);
    EXPECT_EQ(info->fabric_attr->name, expected);
}

TEST(Discovery, DoesNotFallBackToUdpFromAMisconfiguredRdmaPort) {
    if (std::getenv("TEST_VERBS_DEVICE") == nullptr) GTEST_SKIP() << "needs TEST_VERBS_DEVICE";
    const Setting datapath{"UCTUD_DATAPATH", nullptr};
    const Setting device{"UCTUD_DEVICE", nullptr};
    const Info info = get_info(make_hints());
    ASSERT_TRUE(info);
    EXPECT_STREQ(info->fabric_attr->name, "verbs");
    const Setting gid{"UCTUD_GID_INDEX", "255"};
    EXPECT_FALSE(get_info(make_hints()));
}

TEST(Discovery, ABadSettingFailsEachStepThatReadsIt) {
    const Node node;
    fid_domain* domain = nullptr;
    const Setting bad{"UCTUD_PEER_TIMEOUT", "soon"};
    EXPECT_FALSE(get_info(make_hints()));
    EXPECT_EQ(fi_domain(node.fabric, node.info.get(), &domain, nullptr), -FI_EINVAL);
}

TEST(Opening, AnEndpointOnAMissingDeviceFails) {
    Node node;
    std::free(std::exchange(node.info->domain_attr->name, strdup("no-such-device")));
    fid_domain* domain = nullptr;
    fid_ep* ep = nullptr;
    check(fi_domain(node.fabric, node.info.get(), &domain, nullptr));
    EXPECT_EQ(fi_endpoint(domain, node.info.get(), &ep, nullptr), -FI_ENODEV);
    EXPECT_EQ(fi_close(&domain->fid), 0);
}

TEST(Opening, WhatIsNotImplementedSaysSo) {
    Node node;
    fi_av_attr shared{.name = "shared"};
    fi_cq_attr condition{.wait_obj = FI_WAIT_MUTEX_COND};
    fi_cq_attr peer{.flags = FI_PEER};
    std::size_t value = 0;
    EXPECT_EQ(fi_av_open(node.domain, &shared, nullptr, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_cq_open(node.domain, &condition, nullptr, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_cq_open(node.domain, &peer, nullptr, nullptr), -FI_EBADFLAGS);
    EXPECT_EQ(fi_stx_context(node.domain, nullptr, nullptr, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_barrier(node.ep, 0, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_control(&node.ep->fid, FI_GETWAIT, &value), -FI_ENOSYS);
    EXPECT_EQ(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, &value),
              -FI_ENOPROTOOPT);
    EXPECT_EQ(fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, 8),
              -FI_ENOPROTOOPT);
    node.info->caps |= FI_HMEM;
    EXPECT_EQ(fi_endpoint(node.domain, node.info.get(), nullptr, nullptr), -FI_EINVAL);
}

TEST(Opening, AnEventQueueHoldsWhatIsWrittenAndKeepsItsFabricOpen) {
    const Info info = get_info(make_hints());
    fid_fabric* fabric = nullptr;
    fid_eq* eq = nullptr;
    fi_eq_attr attr{.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC};
    check(fi_fabric(info->fabric_attr, &fabric, nullptr));
    check(fi_eq_open(fabric, &attr, &eq, nullptr));
    std::uint32_t event = 0;
    fi_eq_err_entry entry{};
    EXPECT_EQ(fi_eq_read(eq, &event, &entry, sizeof entry, 0), -FI_EAGAIN);
    EXPECT_EQ(fi_eq_sread(eq, &event, &entry, sizeof entry, 1, 0), -FI_EAGAIN);
    const fi_eq_entry written{.data = 7};
    EXPECT_EQ(fi_eq_write(eq, FI_MR_COMPLETE, &written, sizeof written, 0), sizeof written);
    EXPECT_EQ(fi_eq_read(eq, &event, &entry, 1, 0), -FI_ETOOSMALL);
    for (const std::uint64_t flags : {FI_PEEK, 0ULL}) {
        EXPECT_EQ(fi_eq_sread(eq, &event, &entry, sizeof entry, -1, flags), sizeof written);
        EXPECT_EQ(std::exchange(event, 0), FI_MR_COMPLETE);
        EXPECT_EQ(std::exchange(entry.data, 0), 7U);
    }
    EXPECT_EQ(fi_eq_read(eq, &event, &entry, sizeof entry, 0), -FI_EAGAIN);
    EXPECT_EQ(fi_eq_readerr(eq, &entry, 0), -FI_EAGAIN);
    EXPECT_STREQ(fi_eq_strerror(eq, FI_EIO, nullptr, nullptr, 0), fi_strerror(FI_EIO));
    EXPECT_EQ(fi_close(&fabric->fid), -FI_EBUSY);
    EXPECT_EQ(fi_close(&eq->fid), 0);
    EXPECT_EQ(fi_close(&fabric->fid), 0);
}

TEST(Binding, AnEndpointWorksOnlyOnceItHasAllItNeeds) {
    Node node{{.enable = false}};
    const Node other;
    EXPECT_EQ(fi_inject(node.ep, nullptr, 0, 0), -FI_EOPBADSTATE);
    EXPECT_EQ(node.receive_with(0, 0, &node), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_enable(node.ep), -FI_ENOAV);
    EXPECT_EQ(fi_ep_bind(node.ep, &other.av->fid, 0), -FI_EDOMAIN);
    EXPECT_EQ(fi_ep_bind(node.ep, &other.cq->fid, FI_RECV), -FI_EDOMAIN);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.domain->fid, 0), -FI_EINVAL);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, 0), -FI_EBADFLAGS);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.av->fid, 0), 0);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.av->fid, 0), -FI_EINVAL);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV), 0);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV), -FI_EINVAL);
    EXPECT_EQ(fi_enable(node.ep), -FI_ENOCQ);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT), 0);
    EXPECT_EQ(fi_enable(node.ep), 0);
    EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT), -FI_EOPBADSTATE);
    Network{&node}.exchange(node, node);
}

TEST(Binding, AOneWayEndpointNeedsOneQueue) {
    Node out{{.edit_hints = [](fi_info& h) { h.caps = FI_TAGGED | FI_SEND; },
              .bind_flags = FI_TRANSMIT}};
    Node in{
        {.edit_hints = [](fi_info& h) { h.caps = FI_TAGGED | FI_RECV; }, .bind_flags = FI_RECV}};
    Bytes sent = pattern(kLarge), received(kLarge);
    EXPECT_EQ(out.receive_with(0, 0, &out), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_inject(in.ep, nullptr, 0, in.insert(out)), -FI_EOPNOTSUPP);
    in.receive(received, 1);
    out.send(out.insert(in), sent, 1);
    const Network net{&in, &out};
    EXPECT_EQ(net.next(in).len, kLarge);
    EXPECT_EQ(net.next(out).err, 0);
}

TEST(Binding, DefaultFlagsCanBeReadAndChanged) {
    const Node node{{.edit_hints = [](fi_info& h) { h.tx_attr->op_flags = FI_INJECT; }}};
    const auto control = [&](int command, std::uint64_t flags) {
        const int result = fi_control(&node.ep->fid, command, &flags);
        return result != 0 ? result : static_cast<std::int64_t>(flags);
    };
    EXPECT_EQ(control(FI_GETOPSFLAG, FI_TRANSMIT), FI_INJECT);
    EXPECT_EQ(control(FI_GETOPSFLAG, FI_TRANSMIT | FI_RECV), -FI_EINVAL);
    EXPECT_EQ(control(FI_SETOPSFLAG, FI_RECV | FI_PEEK), -FI_EBADFLAGS);
    EXPECT_GT(control(FI_SETOPSFLAG, FI_RECV | FI_COMPLETION), 0);
    EXPECT_EQ(control(FI_GETOPSFLAG, FI_RECV), FI_COMPLETION);
}

using Addresses = Pair;

TEST_F(Addresses, ANameSaysHowMuchRoomItNeeds) {
    std::size_t size = 0;
    EXPECT_EQ(fi_getname(&a.ep->fid, nullptr, &size), -FI_ETOOSMALL);
    EXPECT_EQ(size, sizeof(Name));
}

TEST_F(Addresses, CanBeLookedUpAndPrinted) {
    Name name{};
    std::size_t size = name.size();
    EXPECT_EQ(fi_av_lookup(a.av, to_b + 1, name.data(), &size), -FI_EINVAL);
    EXPECT_EQ(fi_av_lookup(a.av, to_b, name.data(), &size), 0);
    EXPECT_EQ(name, b.name());
    std::array<char, 128> text{};
    size = text.size();
    EXPECT_EQ(fi_av_straddr(a.av, name.data(), text.data(), &size), text.data());
    EXPECT_EQ(size, std::strlen(text.data()) + 1);
    EXPECT_NE(std::strchr(text.data(), ':'), nullptr) << text.data();
}

TEST_F(Addresses, ADamagedOneFailsAlone) {
    const std::array names{a.name(), Name{}, b.name()};
    std::array<fi_addr_t, 3> indices{};
    std::array<int, 3> errors{};
    EXPECT_EQ(fi_av_insert(a.av, names.data(), 3, indices.data(), FI_SYNC_ERR, errors.data()), 2);
    EXPECT_EQ(indices, (std::array<fi_addr_t, 3>{1, FI_ADDR_NOTAVAIL, 2}));
    EXPECT_EQ(errors, (std::array{0, FI_EINVAL, 0}));
    EXPECT_EQ(fi_av_insert(a.av, names.data(), 1, nullptr, FI_AV_USER_ID, nullptr), -FI_EBADFLAGS);
}

TEST_F(Addresses, TheLowestRemovedIndexIsReusedAndLeadsToItsNewPeer) {
    Node c;
    Bytes bytes;
    a.send(to_b, bytes, 1);
    std::array indices{to_b, a.insert(b)};
    EXPECT_EQ(fi_av_remove(a.av, indices.data(), 2, 0), 0);
    EXPECT_EQ(fi_av_remove(a.av, indices.data(), 1, 0), -FI_EINVAL);
    EXPECT_EQ(fi_tinject(a.ep, nullptr, 0, to_b, 2), -FI_EINVAL);
    ASSERT_EQ(a.insert(c), to_b);
    a.send(to_b, bytes, 2);
    const Network all{&a, &b, &c};
    EXPECT_EQ(all.await_unexpected(b, 1).err, 0);
    EXPECT_EQ(all.await_unexpected(c, 2).err, 0);
}

}  // namespace
}  // namespace fabric_test
