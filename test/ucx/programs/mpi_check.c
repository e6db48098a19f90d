// Checks every byte of messages, collectives, windows and atomics, on two or more ranks.
//
//   mpi_check LARGEST_BYTES
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "pattern.h"

enum { kUnexpected = 3000, kIncrements = 50 };

static int rank, ranks, left, right;
static unsigned char *out, *in;

static void expect(int holds, const char* what, long size) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s is wrong at size %ld\n", rank, what, size);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check_ring(int size) {
    MPI_Request sends[2];
    fill(out, size, rank);
    MPI_Isend(out, size, MPI_BYTE, right, 1, MPI_COMM_WORLD, &sends[0]);
    MPI_Issend(out, size, MPI_BYTE, left, 2, MPI_COMM_WORLD, &sends[1]);
    MPI_Recv(in, size, MPI_BYTE, right, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(matches(in, size, right), "a synchronous message", size);
    MPI_Recv(in, size, MPI_BYTE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(matches(in, size, left), "a message", size);
    MPI_Status statuses[2];
    MPI_Waitall(2, sends, statuses);
}

// More than the transport lets UCP keep in place, and the last is received first.
static void check_unexpected(int count) {
    static int values[kUnexpected];
    static MPI_Request sends[kUnexpected];
    for (int tag = 0; tag < count; ++tag) {
        values[tag] = tag * ranks + rank;
        MPI_Isend(&values[tag], 1, MPI_INT, right, tag, MPI_COMM_WORLD, &sends[tag]);
    }
    for (int tag = count - 1; tag >= 0; --tag) {
        int value = 0;
        MPI_Recv(&value, 1, MPI_INT, left, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(value == tag * ranks + left, "an unexpected message", tag);
        MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
    }
}

static void check_collectives(int size) {
    fill(in, size, rank);
    MPI_Bcast(in, size, MPI_BYTE, size % ranks, MPI_COMM_WORLD);
    expect(matches(in, size, size % ranks), "a broadcast", size);

    const int share = size / ranks;
    for (int to = 0; to < ranks; ++to) fill(out + to * share, share, rank * ranks + to);
    MPI_Alltoall(out, share, MPI_BYTE, in, share, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < ranks; ++from) {
        expect(matches(in + from * share, share, from * ranks + rank), "an all-to-all", size);
    }

    int* sums = (int*)in;
    const int count = size / (int)sizeof(int);
    for (int i = 0; i < count; ++i) sums[i] = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i) {
        expect(sums[i] == i * ranks + ranks * (ranks - 1) / 2, "a reduction", size);
    }
}

static void check_window(MPI_Win window, const unsigned char* exposed, int size) {
    fill(out, size, rank + 7);
    MPI_Win_fence(0, window);
    MPI_Put(out, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    expect(matches(exposed, size, left + 7), "a put", size);
    MPI_Get(in, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect(matches(in, size, rank + 7), "a get", size);
}

// Each ticket is drawn once, and one rank wins the swap.
static void check_atomics(void) {
    static long counters[2];
    MPI_Win window;
    MPI_Win_create(counters, sizeof counters, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    const long one = 1, zero = 0;
    long results[2] = {0, 0}, before = 0;
    for (int i = 0; i < kIncrements; ++i) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        results[0] += before;
    }
    MPI_Compare_and_swap(&one, &zero, &before, MPI_LONG, 0, 1, window);
    MPI_Win_unlock_all(window);
    results[1] = before == 0;
    MPI_Allreduce(MPI_IN_PLACE, results, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    const long tickets = (long)kIncrements * ranks;
    expect(results[0] == tickets * (tickets - 1) / 2, "fetch-and-add", 8);
    expect(results[1] == 1, "compare-and-swap", 8);
    MPI_Win_free(&window);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int largest = argc == 2 ? atoi(argv[1]) : 0;
    expect(largest > 0 && ranks > 1, "the command line", largest);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    out = malloc(3 * (size_t)largest);
    in = out + largest;
    unsigned char* exposed = in + largest;
    MPI_Win window;
    MPI_Win_create(exposed, largest, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int size = largest; size > 0; size = smaller(size)) {
        check_ring(size);
        check_collectives(size);
        check_window(window, exposed, size);
    }
    MPI_Win_free(&window);
    check_unexpected(largest / 128 < kUnexpected ? largest / 128 : kUnexpected);
    check_atomics();
    MPI_Finalize();
    free(out);
    if (rank == 0) puts("all data was right");
    return 0;
}
