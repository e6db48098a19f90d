// Prints as JSON, in microseconds, the one-way time of 8 bytes between two ranks, and the time per
// message in windows of sends at 8 B, 4 KiB and 1 MiB. Each figure is a mean over SECONDS or more.
//
//   mpi_speed SECONDS LARGE_WINDOW
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kWindow = 64, kRoundTrips = 100, kLarge = 1 << 20 };
enum { kPingTag, kDataTag, kVerdictTag };

static int rank;
static char buffer[kLarge];

static void ping_pong(int size, int messages) {
    for (int i = 0; i < messages; ++i) {
        if (i % 2 == rank) {
            MPI_Send(buffer, size, MPI_BYTE, !rank, kPingTag, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, size, MPI_BYTE, !rank, kPingTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void window(int size, int messages) {
    MPI_Request requests[kWindow];
    for (int i = 0; i < messages; ++i) {
        if (rank == 0) {
            MPI_Isend(buffer, size, MPI_BYTE, 1, kDataTag, MPI_COMM_WORLD, &requests[i]);
        } else {
            MPI_Irecv(buffer, size, MPI_BYTE, 0, kDataTag, MPI_COMM_WORLD, &requests[i]);
        }
    }
    MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
}

// After each round the receiver says whether to go on, which also ends the window.
static double time_rounds(void (*round)(int, int), int size, int messages, double seconds) {
    const double start = MPI_Wtime();
    long rounds = 0;
    for (char again = 1; again; ++rounds) {
        round(size, messages);
        if (rank == 0) {
            MPI_Recv(&again, 1, MPI_BYTE, 1, kVerdictTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            again = MPI_Wtime() - start < seconds;
            MPI_Send(&again, 1, MPI_BYTE, 0, kVerdictTag, MPI_COMM_WORLD);
        }
    }
    // In a ping-pong, that word is the last message.
    return 1e6 * (MPI_Wtime() - start) / (double)(rounds * (messages + (round == ping_pong)));
}

static double measure(void (*round)(int, int), int size, int messages, double seconds) {
    time_rounds(round, size, size == kLarge ? 1 : messages, seconds / 10);
    return time_rounds(round, size, messages, seconds);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const double seconds = argc == 3 ? atof(argv[1]) : 0;
    const int large_window = argc == 3 ? atoi(argv[2]) : 0;
    if (ranks != 2 || seconds <= 0 || large_window < 1 || large_window > kWindow) {
        fprintf(stderr, "usage, on two ranks: mpi_speed SECONDS LARGE_WINDOW (1 to %d)\n", kWindow);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    const double latency = measure(ping_pong, 8, 2 * kRoundTrips - 1, seconds);
    const double tiny = measure(window, 8, kWindow, seconds);
    const double page = measure(window, 4096, kWindow, seconds);
    const double large = measure(window, kLarge, large_window, seconds);
    if (rank == 0) {
        printf("{\"lat\": %.4f, \"8B\": %.4f, \"4KiB\": %.4f, \"1MiB\": %.2f}\n", latency, tiny,
               page, large);
    }
    return MPI_Finalize();
}
