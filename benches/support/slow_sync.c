/* For LD_PRELOAD: adds SYNC_MS milliseconds, set when compiling, to every sync of a file. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int file) {
    struct timespec left = {0, SYNC_MS * 1000000L};
    while (nanosleep(&left, &left) != 0) {
    }
    return (int)syscall(call, file);
}

int fsync(int file) { return slowly(SYS_fsync, file); }

int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
