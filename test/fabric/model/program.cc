#include "program.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstring>

#include "sim/process/world.h"

extern "C" fi_provider* fi_prov_ini();

namespace fabric_model {
namespace {

constexpr std::uint64_t kKey = 1;
constexpr std::uint64_t kFloodTag = std::uint64_t{1} << 60U;

void must(ssize_t result) { require(result >= 0, fi_strerror(static_cast<int>(-result))); }

Bytes bytes_of(std::uint64_t value) {
    Bytes bytes(sizeof value);
    std::memcpy(bytes.data(), &value, sizeof value);
    return bytes;
}

}  // namespace

Program::Program(uct_ud::sim::Process& process, Ledger& ledger, std::size_t index,
                 const ProgramOptions& options)
    : process_{process}, ledger_{ledger}, index_{index}, orders_accesses_{options.orders_accesses} {
    process_.call([&] { open(options); });
    const auto arm = [this] {
        fid* queue = &cq_->fid;
        return fi_trywait(fabric_, &queue, 1) == 0 ? descriptor_ : -1;
    };
    process_.set_application({.progress = [this] { return poll() > 0; }, .arm = arm});
}

void Program::open(const ProgramOptions& options) {
    const fi_provider& provider = *fi_prov_ini();
    using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;
    const Info hints{fi_allocinfo(), fi_freeinfo};
    hints->caps = FI_TAGGED | FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC;
    hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
    if (options.orders_accesses) hints->tx_attr->msg_order = FI_ORDER_WAS | FI_ORDER_RAS;
    if (options.automatic_progress) hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    hints->fabric_attr->prov_name = strdup(provider.name);
    hints->fabric_attr->name = strdup("verbs");
    fi_info* found = nullptr;
    must(provider.getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found));
    const Info info{found, fi_freeinfo};
    fi_av_attr av_attr{.type = FI_AV_TABLE};
    fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
    must(provider.fabric(info->fabric_attr, &fabric_, nullptr));
    must(fi_domain(fabric_, info.get(), &domain_, nullptr));
    must(fi_av_open(domain_, &av_attr, &av_, nullptr));
    must(fi_cq_open(domain_, &cq_attr, &cq_, nullptr));
    must(fi_control(&cq_->fid, FI_GETWAIT, &descriptor_));
    must(fi_mr_reg(domain_, window_.data(), sizeof window_, FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
                   kKey, 0, &mr_, nullptr));
    must(fi_endpoint(domain_, info.get(), &ep_, nullptr));
    must(fi_ep_bind(ep_, &av_->fid, 0));
    must(fi_ep_bind(ep_, &cq_->fid, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION));
    must(fi_enable(ep_));
}

Program::~Program() {
    process_.set_application({});
    process_.set_activity(uct_ud::sim::Activity::kAbsent);
    process_.call([&] {
        if (is_open()) fi_close(&ep_->fid);
        for (fid* object : {&mr_->fid, &cq_->fid, &av_->fid, &domain_->fid, &fabric_->fid}) {
            fi_close(object);
        }
    });
}

void Program::meet(const Program& peer) {
    std::array<char, FI_NAME_MAX> name{};
    std::size_t size = name.size();
    must(fi_getname(&peer.ep_->fid, name.data(), &size));
    require(fi_av_insert(av_, name.data(), 1, nullptr, 0, nullptr) == 1, "an address was refused");
}

template <class Call>
bool Program::is_accepted(Operation& operation, Call call) {
    const ssize_t result = process_.call(call);
    if (result == 0) return true;
    if (result != -FI_EAGAIN) ledger_.on_refusal(index_, operation.peer);
    ledger_.withdraw();
    return false;
}

Message* Program::send(std::size_t to, std::uint64_t tag, std::size_t size, std::uint64_t flags) {
    const std::uint64_t id = ledger_.next_id();
    Operation& send = ledger_.start({.owner = index_, .peer = to, .buffer = pattern(size, id)});
    const iovec piece{send.buffer.data(), size};
    const fi_msg_tagged message{
        .msg_iov = &piece, .iov_count = 1, .addr = to, .tag = tag, .context = &send, .data = id};
    flags |= FI_COMPLETION | FI_REMOTE_CQ_DATA;
    if (!is_accepted(send, [&] { return fi_tsendmsg(ep_, &message, flags); })) return nullptr;
    const bool waits = size > kEagerSize || (flags & FI_MATCH_COMPLETE) != 0;
    return send.message = &ledger_.add({id, index_, to, tag, size, waits});
}

Message* Program::inject(std::size_t to, std::uint64_t tag, std::size_t size) {
    const std::uint64_t id = ledger_.next_id();
    Operation& send = ledger_.start({.owner = index_, .peer = to, .buffer = pattern(size, id)});
    const auto call = [&] { return fi_tinjectdata(ep_, send.buffer.data(), size, id, to, tag); };
    if (!is_accepted(send, call)) return nullptr;
    Ledger::finish(send);
    return &ledger_.add({id, index_, to, tag, size});
}

void Program::receive(std::size_t from, std::uint64_t tag, std::size_t size) {
    Operation& receive = ledger_.start({.kind = Operation::Kind::kReceive,
                                        .owner = index_,
                                        .peer = from,
                                        .tag = tag,
                                        .buffer = Bytes(size)});
    must(process_.call([&] {
        return fi_trecv(ep_, receive.buffer.data(), size, nullptr,
                        from == kAnyone ? FI_ADDR_UNSPEC : from, tag == kAnyTag ? 0 : tag,
                        tag == kAnyTag ? kTags - 1 : 0, &receive);
    }));
}

Operation& Program::receive_silently(std::size_t from, std::uint64_t tag, std::size_t size) {
    Operation& receive = ledger_.start({.kind = Operation::Kind::kSilentReceive,
                                        .owner = index_,
                                        .peer = from,
                                        .tag = tag,
                                        .buffer = Bytes(size)});
    const iovec piece{receive.buffer.data(), size};
    const fi_msg_tagged message{
        .msg_iov = &piece, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = tag, .context = &receive};
    must(process_.call([&] { return fi_trecvmsg(ep_, &message, 0); }));
    return receive;
}

void Program::cancel(Operation& receive) {
    receive.is_canceled = true;
    must(process_.call([&] { return fi_cancel(&ep_->fid, &receive); }));
}

void Program::write(std::size_t to, std::size_t size, bool with_data) {
    Operation& write =
        ledger_.start({.kind = Operation::Kind::kAccess, .owner = index_, .peer = to});
    write.buffer = pattern(size, write.number);
    const std::uint64_t address = place(offsetof(Slice, bytes));
    const std::uint64_t mark = ledger_.mark_write(index_, orders_accesses_);
    const auto call = [&] {
        const void* bytes = write.buffer.data();
        return with_data ? fi_writedata(ep_, bytes, size, nullptr, mark, to, address, kKey, &write)
                         : fi_write(ep_, bytes, size, nullptr, to, address, kKey, &write);
    };
    if (is_accepted(write, call)) std::ranges::copy(write.buffer, shadows_[to].bytes.begin());
}

void Program::read(std::size_t to, std::size_t size) {
    constexpr std::size_t kOrderedRead = 4096;  // A longer one may see a later write.
    Operation& read = ledger_.start(
        {.kind = Operation::Kind::kAccess, .owner = index_, .peer = to, .buffer = Bytes(size)});
    const std::span shadow = std::span{shadows_[to].bytes}.first(size);
    if (size <= kOrderedRead) read.expected.assign(shadow.begin(), shadow.end());
    is_accepted(read, [&] {
        return fi_read(ep_, read.buffer.data(), size, nullptr, to, place(offsetof(Slice, bytes)),
                       kKey, &read);
    });
}

void Program::fetch_and_add(std::size_t to) {
    static constexpr std::uint64_t kOne = 1;
    Operation& add = ledger_.start({.kind = Operation::Kind::kAccess,
                                    .owner = index_,
                                    .peer = to,
                                    .buffer = bytes_of(~kOne),
                                    .expected = bytes_of(shadows_[to].count)});
    const auto call = [&] {
        return fi_fetch_atomic(ep_, &kOne, 1, nullptr, add.buffer.data(), nullptr, to, place(0),
                               kKey, FI_UINT64, FI_SUM, &add);
    };
    if (is_accepted(add, call)) ++shadows_[to].count;
}

std::size_t Program::poll(std::size_t most) {
    std::size_t count = 0;
    // A read that follows a successful one may skip the poll, so only two misses mean "empty".
    for (int misses = 0; count < most && misses < 2;) {
        fi_cq_tagged_entry entry{};
        fi_cq_err_entry error{};
        const ssize_t result = fi_cq_read(cq_, &entry, 1);
        misses = result == -FI_EAGAIN ? misses + 1 : 0;
        if (misses != 0) continue;
        ++count;
        if (result == 1) {
            ledger_.on_entry(index_, entry);
        } else {
            require(fi_cq_readerr(cq_, &error, 0) == 1, "an error entry was missing");
            note(error);
            ledger_.on_error(index_, error);
        }
    }
    return count;
}

void Program::note(const fi_cq_err_entry& error) const {
    process_.host().network().note(
        process_.host().name() +
        " reads an error: " + fi_cq_strerror(cq_, error.prov_errno, error.err_data, nullptr, 0));
}

bool Program::is_signaled() const { return uct_ud::sim::World::is_readable(descriptor_); }

void Program::close() {
    process_.set_activity(uct_ud::sim::Activity::kAbsent);
    process_.call([&] {
        poll();
        ledger_.on_closing(index_);
        must(fi_close(&std::exchange(ep_, nullptr)->fid));
        ledger_.on_closed(index_);
    });
}

std::size_t Program::flood(std::size_t to, std::size_t most) {
    const std::array<std::byte, kInjectSize> bytes{};
    return process_.call([&] {
        std::size_t sent = 0;
        while (sent < most && fi_tinject(ep_, bytes.data(), bytes.size(), to, kFloodTag) == 0)
            ++sent;
        return sent;
    });
}

bool Program::discard_flood_message() {
    const fi_msg_tagged message{.addr = FI_ADDR_UNSPEC, .tag = kFloodTag};
    return process_.call([&] {
        must(fi_trecvmsg(ep_, &message, FI_PEEK | FI_DISCARD));
        fi_cq_err_entry miss{};
        return fi_cq_readerr(cq_, &miss, 0) != 1;
    });
}

}  // namespace fabric_model
