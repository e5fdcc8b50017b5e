/* A disk that hangs: SQLite's writes wait while the file that HANG names exists. Each that waits
 * adds a byte to that file. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    int flag = open(getenv("HANG"), O_WRONLY | O_APPEND);
    if (flag >= 0 && write(flag, ".", 1) + close(flag) == 1)
        while (access(getenv("HANG"), F_OK) == 0)
            usleep(10000);
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return pwrite64(file, bytes, count, offset);
}
