// Times MPI_Allreduce as `ringmedic bench` times its own: a float sum, out of place, in huge pages,
// as the wall time of all iterations after a barrier, averaged over the ranks.
//
// usage: mpi-allreduce BYTES WARM_UPS ITERATIONS
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static float *buffer(size_t count) {
  size_t huge_page = 2 << 20;
  size_t bytes = (count * sizeof(float) / huge_page + 1) * huge_page;
  float *values = aligned_alloc(huge_page, bytes);
  if (!values) MPI_Abort(MPI_COMM_WORLD, 1);
  madvise(values, bytes, MADV_HUGEPAGE);
  for (size_t i = 0; i < count; i++) values[i] = 1;
  return values;
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: %s BYTES WARM_UPS ITERATIONS\n", argv[0]);
    return 2;
  }
  int count = atol(argv[1]) / sizeof(float), warm_ups = atoi(argv[2]), iterations = atoi(argv[3]);
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float *input = buffer(count), *output = buffer(count);

  for (int i = 0; i < warm_ups; i++) MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int i = 0; i < iterations; i++) MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  double seconds = MPI_Wtime() - start;

  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (output[count - 1] != ranks) MPI_Abort(MPI_COMM_WORLD, 1);
  if (rank == 0) printf("%.2f\n", seconds / ranks / iterations * 1e6);
  MPI_Finalize();
}
