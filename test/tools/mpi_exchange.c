// Every rank exchanges messages with every other, until a file exists.
//
//   mpi_exchange FILE
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

enum { kShare = 4000 };

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    char* const out = calloc((size_t)ranks, kShare);
    char* const in = calloc((size_t)ranks, kShare);
    for (int stop = 0; !stop; usleep(2000)) {
        MPI_Alltoall(out, kShare, MPI_BYTE, in, kShare, MPI_BYTE, MPI_COMM_WORLD);
        stop = access(argv[1], F_OK) == 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    free(out);
    free(in);
    return MPI_Finalize();
}
