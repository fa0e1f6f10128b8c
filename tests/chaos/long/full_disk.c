/* Preloaded into an instance. While the file $FULL_DISK_SWITCH exists, every write to a file
 * under $FULL_DISK fails as it would on a full disk. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_full(int file) {
    const char *disk = getenv("FULL_DISK"), *when = getenv("FULL_DISK_SWITCH");
    char link[32], path[PATH_MAX];
    int error = errno, full = 0;
    if (disk && when && access(when, F_OK) == 0) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", file);
        ssize_t length = readlink(link, path, sizeof path);
        full = length > (ssize_t)strlen(disk) && memcmp(path, disk, strlen(disk)) == 0;
    }
    errno = full ? ENOSPC : error;
    return full;
}

ssize_t write(int file, const void *bytes, size_t length) {
    return is_full(file) ? -1 : syscall(SYS_write, file, bytes, length);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    return is_full(file) ? -1 : syscall(SYS_pwrite64, file, bytes, length, offset);
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset) {
    return pwrite64(file, bytes, length, offset);
}
