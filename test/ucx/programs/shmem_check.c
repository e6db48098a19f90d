// Checks every byte of puts, gets, collectives and atomics, on two or more OpenSHMEM processes.
//
//   shmem_check LARGEST_BYTES
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

#include "pattern.h"

enum { kIncrements = 50 };

static void expect(int holds, const char* what, int size) {
    if (holds) return;
    fprintf(stderr, "process %d: %s is wrong at size %d\n", shmem_my_pe(), what, size);
    shmem_global_exit(1);
}

static void check_transfers(int me, int all, int largest) {
    unsigned char* exposed = shmem_malloc((size_t)largest);
    unsigned char* own = malloc((size_t)largest);
    for (int size = largest; size > 0; size = smaller(size)) {
        fill(own, size, me);
        shmem_putmem(exposed, own, (size_t)size, (me + 1) % all);
        shmem_barrier_all();
        expect(matches(exposed, size, (me + all - 1) % all), "a put", size);
        shmem_getmem(own, exposed, (size_t)size, me == 0 ? all - 1 : me - 1);
        expect(matches(own, size, (me + 2 * all - 2) % all), "a get", size);
        shmem_barrier_all();
    }
    free(own);
    shmem_free(exposed);
}

// Each ticket is drawn once, and one process wins the swap.
static void check_atomics(int all) {
    static long counter, flag, results[2], totals[2];
    static long work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 2], sync[SHMEM_REDUCE_SYNC_SIZE];
    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; ++i) sync[i] = SHMEM_SYNC_VALUE;
    for (int i = 0; i < kIncrements; ++i) results[0] += shmem_long_atomic_fetch_add(&counter, 1, 0);
    results[1] = shmem_long_atomic_compare_swap(&flag, 0, 1, 0) == 0;
    shmem_barrier_all();
    shmem_long_sum_to_all(totals, results, 2, 0, 0, all, work, sync);
    const long tickets = (long)kIncrements * all;
    expect(totals[0] == tickets * (tickets - 1) / 2, "fetch-and-add", 8);
    expect(totals[1] == 1, "compare-and-swap", 8);
}

int main(int argc, char** argv) {
    shmem_init();
    const int me = shmem_my_pe(), all = shmem_n_pes();
    const int largest = argc == 2 ? atoi(argv[1]) : 0;
    expect(largest > 0 && all > 1, "the command line", largest);
    check_transfers(me, all, largest);
    check_atomics(all);
    shmem_finalize();
    if (me == 0) puts("all data was right");
    return 0;
}
