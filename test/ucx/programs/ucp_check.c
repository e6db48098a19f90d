/* Sends one message between two workers, and lists UCP's transports. Like Mercury, it chooses them
 * in code if TEST_TLS names some. */
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

static void require(ucs_status_t status) {
    if (status == UCS_OK) return;
    printf("failed: %s\n", ucs_status_string(status));
    exit(1);
}

int main(void) {
    alarm(60);
    ucp_config_t* config = NULL;
    require(ucp_config_read(NULL, NULL, &config));
    if (getenv("TEST_TLS") != NULL) require(ucp_config_modify(config, "TLS", getenv("TEST_TLS")));
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_context_h context = NULL;
    require(ucp_init(&params, config, &context));
    ucp_context_print_info(context, stdout);

    const ucp_worker_params_t defaults = {0};
    ucp_worker_h sender = NULL;
    ucp_worker_h receiver = NULL;
    require(ucp_worker_create(context, &defaults, &sender));
    require(ucp_worker_create(context, &defaults, &receiver));
    ucp_address_t* address = NULL;
    size_t size = 0;
    require(ucp_worker_get_address(receiver, &address, &size));
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = address};
    ucp_ep_h endpoint = NULL;
    require(ucp_ep_create(sender, &peer, &endpoint));

    const ucp_request_param_t plain = {0};
    const pid_t sent = getpid();
    pid_t received = 0;
    ucp_tag_recv_nbx(receiver, &received, sizeof received, 1, 1, &plain);
    ucp_tag_send_nbx(endpoint, &sent, sizeof sent, 1, &plain);
    while (received != sent) {
        ucp_worker_progress(sender);
        ucp_worker_progress(receiver);
    }
    puts("the message arrived");
    return 0;
}
