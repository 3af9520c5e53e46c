/* For LD_PRELOAD: what a test needs to play a power cut, which `kill -9` is not, since the page cache outlives it.
 * Its files are in the working directory.
 *
 * unsynced     gets what each write to the data file overwrote, and is emptied by that file's sync
 * synced       gets the path of everything else that is synced
 * skip-syncs   while it exists, a sync of the data file does nothing and says that it worked
 * fail-syncs   while it exists, a sync of the data file fails */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static int is_data_file(int file, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 2);
    path[length < 0 ? 0 : length] = 0;
    return strstr(path, "/waybill.redb") != NULL;
}

static void append(const char *name, const void *bytes, size_t count) {
    int file = open(name, O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (write(file, bytes, count) != (ssize_t)count) abort();
    close(file);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    char path[PATH_MAX];
    if (!is_data_file(file, path)) return syscall(SYS_pwrite64, file, bytes, count, offset);
    pthread_mutex_lock(&turn);
    uint64_t *before = calloc(1, 16 + count);
    before[0] = (uint64_t)offset;
    before[1] = count;
    if (pread64(file, before + 2, count, offset) < 0) abort();
    append("unsynced", before, 16 + count);
    free(before);
    pthread_mutex_unlock(&turn);
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}

int fsync(int file) {
    char path[PATH_MAX];
    if (!is_data_file(file, path)) {
        strcat(path, "\n");
        append("synced", path, strlen(path));
        return 0;
    }
    /* As slow as an edge disk, so that a cut often falls between a write and its sync. */
    syscall(SYS_nanosleep, &(struct timespec){0, 5000000}, NULL);
    if (access("fail-syncs", F_OK) == 0) return errno = EIO, -1;
    if (access("skip-syncs", F_OK) != 0) unlink("unsynced");
    return 0;
}

int fdatasync(int file) { return fsync(file); }

/* libfaketime shifts the deadline of a pthread wait back to real time, and misses the C11 one that librdkafka uses. */
int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *deadline) {
    int error = pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, deadline);
    return error == 0 ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}
