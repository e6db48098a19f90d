/* What kv_server and kv_client agree on. */
#ifndef KV_H
#define KV_H

/* The private data of a client. */
#define KV_HELLO "kv 2"

/* Handler ids. What is too long for an eager message goes as a large one, with the value as its
 * payload and any key as its header. */
enum {
    KV_PUT,    /* The key, a zero byte and the value. */
    KV_GET,    /* The key. */
    KV_STORED, /* The reply to a put. */
    KV_VALUE,  /* The reply to a get, */
    KV_MISSING /* or this. */
};

#endif
