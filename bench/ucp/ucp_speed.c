// Prints as JSON the CPU time, in nanoseconds, of one tagged message through UCP. Both ends are in
// one thread, so the placement of CPUs plays no part. UCX_TLS chooses the transport.
//
//   ucp_speed SIZE WINDOW MESSAGES
//
// Each window of sends is answered by one byte. A window of 0 is a ping-pong.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <ucp/api/ucp.h>

enum { kPingPong = 0, kWindow = 64, kLarge = 1 << 20, kTag = 1 };

struct Side {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h peer;
    char* buffer;
};

static struct Side client, server;

static void check(ucs_status_t status, const char* what) {
    if (status == UCS_OK) return;
    fprintf(stderr, "ucp_speed: %s: %s\n", what, ucs_status_string(status));
    exit(1);
}

static void open_side(struct Side* side) {
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker = {0};
    check(ucp_init(&features, NULL, &side->context), "ucp_init");
    check(ucp_worker_create(side->context, &worker, &side->worker), "ucp_worker_create");
    side->buffer = calloc(1, kLarge);
    check(side->buffer ? UCS_OK : UCS_ERR_NO_MEMORY, "calloc");
}

static void connect_side(struct Side* from, struct Side* to) {
    ucp_address_t* address = NULL;
    size_t length = 0;
    check(ucp_worker_get_address(to->worker, &address, &length), "ucp_worker_get_address");
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = address};
    check(ucp_ep_create(from->worker, &params, &from->peer), "ucp_ep_create");
    ucp_worker_release_address(to->worker, address);
}

static void finish(void* request, struct Side* owner, struct Side* other) {
    if (request == NULL) return;
    if (UCS_PTR_IS_ERR(request)) check(UCS_PTR_STATUS(request), "starting a request");
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(owner->worker);
        if (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(other->worker);
    }
    check(ucp_request_check_status(request), "finishing a request");
    ucp_request_free(request);
}

// Only the first byte is checked: with SHMVERBS_HEADERS_ONLY, most of the others do not arrive.
static void transfer(struct Side* from, struct Side* to, size_t size, int count) {
    static const ucp_request_param_t plain;
    static unsigned char mark;
    void *sends[kWindow], *receives[kWindow];
    from->buffer[0] = (char)++mark;
    for (int i = 0; i < count; ++i) {
        receives[i] = ucp_tag_recv_nbx(to->worker, to->buffer, size, kTag, ~(ucp_tag_t)0, &plain);
    }
    for (int i = 0; i < count; ++i) {
        sends[i] = ucp_tag_send_nbx(from->peer, from->buffer, size, kTag, &plain);
    }
    if (count > 1) ucp_worker_progress(from->worker);  // As the sender's wait would.
    for (int i = 0; i < count; ++i) finish(receives[i], to, from);
    for (int i = 0; i < count; ++i) finish(sends[i], from, to);
    if (to->buffer[0] != (char)mark) check(UCS_ERR_IO_ERROR, "the first byte is wrong");
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static double measure(size_t size, int window, long messages) {
    const double start = cpu_ns();
    long done = 0;
    for (; done < messages; done += window == kPingPong ? 2 : window) {
        transfer(&client, &server, size, window == kPingPong ? 1 : window);
        transfer(&server, &client, window == kPingPong ? size : 1, 1);
    }
    return (cpu_ns() - start) / (double)done;
}

int main(int argc, char** argv) {
    const long size = argc == 4 ? atol(argv[1]) : 0;
    const int window = argc == 4 ? atoi(argv[2]) : 0;
    const long messages = argc == 4 ? atol(argv[3]) : 0;
    if (size < 1 || size > kLarge || window < 0 || window > kWindow || messages < 1) {
        fprintf(stderr, "usage: ucp_speed SIZE (1 to %d) WINDOW (0 to %d) MESSAGES\n", kLarge,
                kWindow);
        return 2;
    }
    open_side(&client);
    open_side(&server);
    connect_side(&client, &server);
    connect_side(&server, &client);

    // Warms up each of UCP's protocols.
    measure(8, kPingPong, 2000);
    measure(4096, kWindow, 5000);
    measure(kLarge, 4, 8);
    printf("{\"cpu_ns\": %.1f}\n", measure((size_t)size, window, messages));

    // An orderly close would only add a wait for a peer that nobody polls.
    fflush(stdout);
    _Exit(0);
}
