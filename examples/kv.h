/* What kv_server and kv_client agree on. */
#ifndef KV_H
#define KV_H

/* The private data of a client. */
#define KV_HELLO "kv 1"

/* Handler ids. */
enum {
    KV_PUT,    /* A large message: the header is the key, and the payload the value. */
    KV_GET,    /* A message: the key. */
    KV_STORED, /* The reply to a put. */
    KV_VALUE,  /* The reply to a get, as a large message, */
    KV_MISSING /* or this. */
};

#endif
